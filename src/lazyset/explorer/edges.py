"""Round numbers and dates for the edges of a histogram. The first is at most the lowest value, the last above all."""

import math
from datetime import datetime, timedelta
from decimal import Decimal

LENGTHS = sorted({*range(8), *(factor << power for factor in (1, 3) for power in range(36))})
"""Lengths are spread so unevenly that, from 8 on, every second bar is twice as wide."""

_BARS = 20
_DAY = 86_400
_EPOCH = datetime(1970, 1, 1)
_SECONDS = [1, 5, 15, 60, 300, 900, 3_600, 10_800, 21_600, _DAY, 2 * _DAY, 7 * _DAY, 14 * _DAY]


def of_integers(low: int, high: int) -> list[int]:
    return _multiples(low, high, max(1, int(_round_step(Decimal(high - low + 1) / _BARS))))


def of_fractions(low: str, high: str, digits: int) -> list[str]:
    """Returns the edges as SQL writes them. They differ within the first `digits` digits."""
    least, most = Decimal(low), Decimal(high)
    size = max(abs(least), abs(most)) or Decimal(1)
    step = _round_step(max((most - least or size) / _BARS, size.scaleb(-digits)))
    numbers = ((index * step).normalize() for index in range(math.floor(least / step), math.floor(most / step) + 2))
    return [f"{number:f}" if -6 <= number.adjusted() < 15 else f"{number:e}" for number in numbers]


def of_moments(low: float, high: float, *, whole_days: bool) -> list[str]:
    """Returns the edges in ISO form, given the seconds since 1970."""
    steps = [step for step in _SECONDS if high - low <= step * _BARS and (step >= _DAY or not whole_days)]
    if steps:
        seconds = _multiples(math.floor(low), math.floor(high), steps[0])
        moments = [_EPOCH + timedelta(seconds=each) for each in seconds]
        return [str(moment.date() if steps[0] >= _DAY else moment) for moment in moments]
    first, last = (12 * end.year + end.month - 1 for end in (_EPOCH + timedelta(seconds=each) for each in (low, high)))
    years = int(_round_step(Decimal(last - first + 1) / (12 * _BARS)))
    step = next((months for months in (1, 3, 6) if last - first < months * _BARS), 12 * max(1, years))
    return [f"{month // 12:04}-{month % 12 + 1:02}-01" for month in _multiples(first, last, step)]


def _round_step(least: Decimal) -> Decimal:
    return next(step for factor in (1, 2, 5, 10) if (step := Decimal(factor).scaleb(least.adjusted())) >= least)


def _multiples(low: int, high: int, step: int) -> list[int]:
    return list(range(low - low % step, high + step + 1, step))
