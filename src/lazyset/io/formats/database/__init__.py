"""Database files, of which one stored table is read."""
