"""The kinds of database, and their connections."""
