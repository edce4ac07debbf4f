"""The live view of a dataset in a notebook. Only `widget` needs the `explore` extra."""
