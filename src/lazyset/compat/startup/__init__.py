"""A folder that `install()` puts on `PYTHONPATH`, so that new Python processes are switched too."""
