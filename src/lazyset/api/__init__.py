"""What users hold. A method checks its arguments, builds a node and returns."""
