"""Rewrite rules. Each looks at a node and its children, and returns a node with the same rows, or None."""
