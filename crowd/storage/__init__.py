"""The SQLite database that stores a study."""
