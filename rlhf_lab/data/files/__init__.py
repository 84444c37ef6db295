"""From a file of any format to records and columns."""
