"""Finding a dataset's files, and its formats, splits and configs from their names and its card."""
