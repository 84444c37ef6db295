"""The `dpo` suite's data and runs. They need the trl and benchmark extras."""
