"""The sentiment task of the `dpo` suite. It needs the trl extra."""
