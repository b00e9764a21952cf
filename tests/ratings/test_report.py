"""What the report says of answers that the ratings file lacks."""

import shutil

import pytest
from drawing import draw
from report.simulated import write_study

from alcie.base import files
from alcie.ratings import database, ratings


@pytest.fixture
def answer(short, visitor):
    """Have a new participant answer some pages, each a minute after the study's last."""

    def take_part(pages):
        person = visitor(short).consent()
        for _ in range(pages):
            person.post("/answer", person.form())
        with database.connect(short) as db:
            db.execute("UPDATE answers SET answered = printf('2026-01-01T10:%02d:00Z', rowid)")

    return take_part


def test_the_report_says_that_the_database_has_newer_answers_than_the_export(short, answer, tmp_path):
    def report():
        shutil.copytree(database.folder(short), database.folder(scored), dirs_exist_ok=True)
        return draw(scored, "12", only="user_study$|table_6_1")

    write_study(scored := tmp_path / "scored", ["random"], seeds=[1])
    answer(3)
    assert "has 3 pages of answers and no export; run alcie study export" in report()["user_study"].note
    ratings.export(short)
    answer(2)
    drawn, words = report(), "Out of date: the study's database has 2 pages of answers newer than ratings.csv"
    assert drawn["user_study"].note.startswith(words)
    assert "1 participant," in drawn["table_6_1"].source and words in drawn["table_6_1"].markdown
    ratings.export(short)
    overview = report()["user_study"]
    assert "2 participants" in overview.source and "database" not in overview.html
    database.path(short).write_text("not a database" * 100)
    assert "database cannot be read" in report()["user_study"].note


@pytest.mark.parametrize(
    "edit",
    [
        lambda table: table[~table["participant"].str.startswith("p1")],
        lambda table: table.drop(table.index[6:9]),
        lambda table: table.assign(image=table["image"].astype(int)),
        lambda table: table[ratings.REQUIRED],
    ],
    ids=["a participant excluded", "a page excluded", "ids made numbers", "columns deleted"],
)
def test_an_edit_of_the_export_is_not_taken_for_newer_answers(short, answer, edit):
    answer(2)
    answer(2)
    files.write_csv(ratings.path(short), edit(ratings.collected(short)))
    rated = ratings.read(ratings.path(short))
    assert ratings.newer_pages(short, rated) == 0
    answer(1)
    assert ratings.newer_pages(short, rated) == 1


def test_answers_are_counted_while_the_server_is_storing_one(short, answer):
    answer(1)
    with database.connect(short):
        assert ratings.newer_pages(short, None) == 1
