"""Running a proved function on whole columns, with exactly Python's result.

Its syntax tree is gone through once for a batch of rows, and each operation is one Arrow or numpy kernel. A row for
which that could differ from Python, or for which Python would raise, fails a guard. Python then runs that row.

    values.py       what an expression stands for       interpreter.py   statements and expressions
    frame.py        rows, their variables, and guards   loops.py         loops over a row's own list
    merging.py      one value from several branches     rules/           the operations
    conversion.py   from Arrow, and back                evaluation.py    a whole call
    results.py      a dataset's typed columns           sharing.py       one list in two columns
"""

from lazyset.udf.compiler.conversion import python_values
from lazyset.udf.compiler.evaluation import Compiler, Evaluated, why_never
from lazyset.udf.compiler.results import compiled_result
from lazyset.udf.compiler.values import Untranslatable

__all__ = ["Compiler", "Evaluated", "Untranslatable", "compiled_result", "python_values", "why_never"]
