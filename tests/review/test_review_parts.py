"""The file of answers, and the order of the photographs."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from alcie import AlcieError
from alcie.catalogue.correcting.answers import FORMAT, Answers, Suggestion
from alcie.catalogue.correcting.order import typical_first
from alcie.models.embedders import unit

SHOWN = Suggestion("a bag", 0.5, "low confidence")


def test_answers_open_as_they_were_left_and_an_undone_one_stays_in_the_file(tmp_path):
    answers = Answers(file := tmp_path / "what? #1%20.sqlite")
    for key, caption in [("a", "first"), ("b", ""), ("a", "'); DROP TABLE answers; --"), ("a", "third")]:
        answers.add(key, "a.jpg", caption, SHOWN)
    answers.undo(answers.history[-1:])
    assert Answers(file).history == answers.history and Answers(file).standing == answers.standing
    assert answers.standing["a"] == (3, "a", "a.jpg", "'); DROP TABLE answers; --", SHOWN)
    with closing(sqlite3.connect(file)) as db:
        assert db.execute("SELECT caption FROM answers WHERE undone").fetchall() == [("third",)]
        assert db.execute("PRAGMA user_version").fetchone() == (FORMAT,)


def test_a_later_format_or_a_damaged_file_is_refused_and_left_alone(tmp_path):
    with closing(sqlite3.connect(later := tmp_path / "later")) as db:
        db.execute(f"PRAGMA user_version = {FORMAT + 1}")
    (damaged := tmp_path / "damaged").write_bytes(b"no database" * 100)
    for file, words in [(later, "Upgrade it"), (damaged, "not a database")]:
        before = file.read_bytes()
        with pytest.raises(AlcieError, match=words):
            Answers(file)
        assert file.read_bytes() == before


@given(st.integers(0, 1000), st.integers(1, 25), st.integers(0, 4))
def test_the_lazy_order_takes_the_largest_gain_at_every_step(seed, count, known):
    rows = np.random.default_rng(seed).normal(size=(count + known, 6))
    order = typical_first(rows[:count], rows[count:])
    assert sorted(order) == list(range(count))
    placed = unit(unit(rows) - 0.999 * unit(rows).mean(0))
    likeness, taught = placed[:count] @ placed.T, list(range(count, count + known))
    for step, row in enumerate(order):
        totals = {one: likeness[:, [*taught, one]].max(1, initial=0).sum() for one in order[step:]}
        assert totals[row] == pytest.approx(max(totals.values()), abs=2e-3)
        taught.append(row)


def test_each_group_is_met_once_from_the_largest_and_a_known_group_waits():
    groups = np.repeat(range(5), [10, 14, 12, 16, 8])
    points = np.eye(16)[groups] + 0.02 * np.random.default_rng(0).normal(size=(len(groups), 16))
    assert groups[typical_first(points, points[:0])[:5]].tolist() == [3, 1, 2, 0, 4]
    assert groups[typical_first(points, np.eye(16)[[3, 2]])[:3]].tolist() == [1, 0, 4]
