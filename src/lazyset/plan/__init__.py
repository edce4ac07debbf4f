"""What a dataset means: immutable nodes, the rules that rewrite them, and their names. No I/O happens here."""
