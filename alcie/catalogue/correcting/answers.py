"""What a person answered, in an SQLite file. No answer is ever deleted: an undone one is only marked."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from alcie.base.errors import AlcieError

FILE = "answers.sqlite"
FORMAT = 1
_SCHEMA = f"""
BEGIN;
CREATE TABLE answers (
    number INTEGER PRIMARY KEY, key TEXT NOT NULL, name TEXT NOT NULL, caption TEXT NOT NULL,
    suggested TEXT NOT NULL, confidence REAL NOT NULL, review TEXT NOT NULL,
    undone INTEGER NOT NULL DEFAULT 0, answered TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%SZ')));
CREATE TABLE suggestions (
    recipe TEXT PRIMARY KEY, text TEXT NOT NULL, confidence REAL NOT NULL, review TEXT NOT NULL);
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class Suggestion(NamedTuple):
    """A model's caption, with its reasons for doubt as the column `review` gives them."""

    text: str
    confidence: float
    review: str


class Answer(NamedTuple):
    """The caption that a person approved for a photograph, which is empty if they skipped it; and what they saw."""

    number: int
    key: str
    name: str
    caption: str
    suggestion: Suggestion


class Answers:
    """The answers that have not been undone. Each change is on the disk before its method returns."""

    def __init__(self, file: Path) -> None:
        self.file = file
        with self._connect("rwc") as db:
            version = db.execute("PRAGMA user_version").fetchone()[0]
            if version > FORMAT:
                raise AlcieError(
                    f"{file} has format {version}, and this ALCIE reads up to {FORMAT}. Upgrade it"
                )
            if not version:
                db.executescript(_SCHEMA)
            rows = db.execute(
                "SELECT number, key, name, caption, suggested, confidence, review FROM answers "
                "WHERE NOT undone ORDER BY 1"
            ).fetchall()
        self._keep([Answer._make([*row[:4], Suggestion(*row[4:])]) for row in rows])

    @contextmanager
    def _connect(self, mode: str = "rw") -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(f"{self.file.absolute().as_uri()}?mode={mode}", uri=True)) as db:
                db.execute("PRAGMA synchronous = EXTRA")
                with db:
                    yield db
        except sqlite3.DatabaseError as error:
            raise AlcieError(f"Cannot use {self.file}: {error}") from error

    def _keep(self, history: list[Answer]) -> None:
        self.history = history
        self.standing = {answer.key: answer for answer in history}
        """Each photograph's latest answer."""

    def add(self, key: str, name: str, caption: str, suggestion: Suggestion) -> None:
        """Store an answer. The photograph's `name` tells it from a row that comes to share it."""
        with self._connect() as db:
            added = db.execute(
                "INSERT INTO answers (key, name, caption, suggested, confidence, review) VALUES (?, ?, ?, ?, ?, ?)",
                (key, name, caption, *suggestion),
            )
        self.standing[key] = answer = Answer(added.lastrowid or 0, key, name, caption, suggestion)
        self.history.append(answer)

    def undo(self, answers: Sequence[Answer]) -> None:
        """Withdraw answers. What each of them replaced stands again."""
        numbers = {answer.number for answer in answers}
        with self._connect() as db:
            db.executemany(
                "UPDATE answers SET undone = 1 WHERE number = ?", [(number,) for number in numbers]
            )
        self._keep([answer for answer in self.history if answer.number not in numbers])

    def suggestions(self) -> dict[str, Suggestion]:
        """What slow models have written so far, each under a digest of all that it depends on."""
        with self._connect() as db:
            return {recipe: Suggestion(*own) for recipe, *own in db.execute("SELECT * FROM suggestions")}

    def add_suggestions(self, suggestions: Mapping[str, Suggestion]) -> None:
        """Keep them for a restart."""
        with self._connect() as db:
            rows = [(recipe, *own) for recipe, own in suggestions.items()]
            db.executemany("INSERT OR REPLACE INTO suggestions VALUES (?, ?, ?, ?)", rows)
