"""`env=chat`: runs whose training loop is a TRL trainer's."""
