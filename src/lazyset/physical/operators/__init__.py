"""The operators, one kind in each file. Each computes a step's result as its rows are wanted, and once."""
