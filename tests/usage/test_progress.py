import io
import logging

import numpy as np
import pytest

from alcie.base import bars
from alcie.models.features import Features


@pytest.mark.parametrize(
    ("seconds", "text"), [(0.2, "1 s"), (59.7, "1 min 0 s"), (355, "5 min 55 s"), (21_300, "5 h 55 min")]
)
def test_times_have_units(seconds, text):
    assert bars.duration(seconds) == text


def test_a_log_hears_of_long_work(monkeypatch):
    lines = []
    monkeypatch.setattr(bars, "QUIET_SECONDS", -1)
    monkeypatch.setattr(
        logging.getLogger(bars.__name__), "info", lambda text, *parts: lines.append(text % parts)
    )
    assert list(bars.counted([[1, 2], [3]], "features", 3)) == [[1, 2], [3]]
    assert lines == ["features: 3 to do", "features: 2 of 3, about 1 s left"]


def test_what_is_cached_is_not_counted_as_work(monkeypatch, tmp_path):
    lines = []
    monkeypatch.setattr(bars.log, "info", lambda text, *parts: lines.append(text % parts))
    features = Features(list("abcde"), "recipe", lambda rows: np.float32(rows)[:, None], tmp_path)
    features.fill(np.arange(3))
    features.fill(np.arange(5), "features")
    assert lines == ["features: 2 to do"] and features.lacking(np.arange(5)) == 0


def test_a_terminal_gets_a_bar():
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    with bars.Bar("features", 4, file=terminal, mininterval=0) as bar:
        bar.update(1)
    assert "25%" in terminal.getvalue() and "1/4, about 1 s left" in terminal.getvalue()
