"""Brings an `answers.sqlite` of an earlier format up to date."""

# For each format, the SQL that turns it into the next.
MIGRATIONS = {
    1: "ALTER TABLE run ADD COLUMN port INTEGER;",
    2: "ALTER TABLE questions ADD COLUMN twice INTEGER NOT NULL DEFAULT 0;",
}
