"""A compiled function that is slow is tried in Python, and gives the same rows whichever wins."""

import pytest

from lazyset import Dataset
from lazyset.physical.functions import start, task, trial


@pytest.mark.parametrize(("python", "wins"), [(1e-3, True), (9e-3, False)])
def test_python_wins_only_by_a_clear_margin(python, wins):
    contest = trial.Trial()
    for seconds in (1.0, 1e-2):
        assert not contest.is_due
        contest.note(seconds, compiled=True)
    assert contest.is_due
    contest.note(python, compiled=False)
    assert (contest.is_due, contest.python_won) == (False, wins)


def test_a_quick_function_is_never_tried():
    contest = trial.Trial()
    for seconds in (1.0, 1e-6, 1.0):
        contest.note(seconds, compiled=True)
    assert not contest.is_due


@pytest.mark.parametrize("gain", [0, 1e9])
def test_the_rows_are_the_same_after_a_trial_that_ends_within_a_batch(monkeypatch, gain):
    monkeypatch.setattr(start, "_LEAST_ROWS_TO_COMPILE", 1)
    monkeypatch.setattr(trial, "_LEAST_SECONDS_FOR_A_ROW", 0)
    monkeypatch.setattr(trial, "_CLEAR_GAIN", gain)
    monkeypatch.setattr(task, "TRIAL_SECONDS", 0)
    rows = Dataset.from_dict({"n": range(5000)}).map(lambda row: {"m": row["n"] * 2}, writer_batch_size=100)
    assert rows["m"] == list(range(0, 10_000, 2))
