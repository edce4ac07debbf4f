"""The rules: for each operator, function and method, how to compute it for many rows at once.

To add one, write a function in the file of its subject, under `@rule(name, *kinds)`. It must give exactly what Python
gives, and call `frame.guard` for the rows where it might not. `test_compiler.py` then needs it in its grammar.
"""

from lazyset.udf.compiler.rules import logic, mappings, numbers, patterns, sequences, text, tokenizers
from lazyset.udf.compiler.rules.operands import iterated, truth
from lazyset.udf.compiler.rules.table import apply

__all__ = ["apply", "iterated", "logic", "mappings", "numbers", "patterns", "sequences", "text", "tokenizers", "truth"]
