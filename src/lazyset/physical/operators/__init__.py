"""The results of the steps that take work. Each is computed a chunk at a time, as its rows are wanted, and once."""
