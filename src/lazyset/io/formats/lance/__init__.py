"""Lance datasets, each a folder with every version of a table."""
