"""Whether a compiled function is better left to Python, as one is that loops over each character of a text."""

from dataclasses import dataclass, field

TRIAL_SECONDS = 0.15
"""How long Python gets to show its pace."""

_BATCHES_BEFORE = 2
"""A first batch also pays for imports and decoding."""
_LEAST_SECONDS_FOR_A_ROW = 100e-6
_CLEAR_GAIN = 1.15


@dataclass
class Trial:
    """Has Python run a few rows once, if the first compiled batches were slow, and keeps to the quicker way."""

    python_won: bool = False
    _compiled: list[float] = field(default_factory=list)
    _is_over: bool = False

    @property
    def is_due(self) -> bool:
        return not self._is_over and len(self._compiled) >= _BATCHES_BEFORE

    def note(self, seconds_per_row: float, *, compiled: bool) -> None:
        if self._is_over:
            return
        if compiled:
            self._compiled.append(seconds_per_row)
            self._is_over = seconds_per_row < _LEAST_SECONDS_FOR_A_ROW
        elif self.is_due:
            self.python_won, self._is_over = seconds_per_row * _CLEAR_GAIN < min(self._compiled), True
