"""The user study's SQLite file: what is shown, to whom, and what they answered."""

import json
import random
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple

from alcie.base.errors import AlcieError

FORMAT = 1
DIMENSIONS = ("relevance", "fluency", "descriptiveness", "novelty")

_NOW = "(strftime('%Y-%m-%dT%H:%M:%SZ'))"
_SCHEMA = (
    "CREATE TABLE study (key TEXT NOT NULL, stimuli TEXT NOT NULL, trials TEXT NOT NULL)",
    f"""CREATE TABLE participants (
        id INTEGER PRIMARY KEY, token_hash TEXT NOT NULL UNIQUE, consent TEXT NOT NULL,
        age TEXT NOT NULL, gender TEXT NOT NULL, plan TEXT NOT NULL, joined TEXT NOT NULL DEFAULT {_NOW})""",
    f"""CREATE TABLE answers (
        participant INTEGER NOT NULL REFERENCES participants, position INTEGER NOT NULL,
        ratings TEXT NOT NULL, choice INTEGER, comment TEXT NOT NULL, answered TEXT NOT NULL DEFAULT {_NOW},
        PRIMARY KEY (participant, position))""",
    f"PRAGMA user_version = {FORMAT}",
)

Step = tuple[int, list[str]]
"""A page as one participant sees it: the trial's index, and its distinct captions from top to bottom."""


class Answer(NamedTuple):
    """One page's entries. `ratings` and `choice` follow the page's order."""

    ratings: list[dict[str, int]]
    choice: int | None
    comment: str


@dataclass(frozen=True)
class Trial:
    """One image, with each strategy's caption at one checkpoint."""

    image: str
    file: str
    domain: str
    phase: int
    checkpoint: str
    after_domain: str
    captions: dict[str, str]

    @property
    def texts(self) -> list[str]:
        """The captions to show. Strategies that wrote the same one share it."""
        return sorted(set(self.captions.values()))


def folder(out: Path) -> Path:
    """Where a results folder keeps its user study."""
    return out.absolute() / "user_study"


def path(out: Path) -> Path:
    """The SQLite file."""
    return folder(out) / "study.sqlite"


@contextmanager
def connect(out: Path, create: bool = False, reading: bool = False) -> Iterator[sqlite3.Connection]:
    """One transaction: committed if the block ends well, otherwise undone. Unless `reading`, it is alone."""
    file = path(out)
    missing = AlcieError(f"{out} has no user study: run `alcie study build {out}` first.")
    if not create and not file.is_file():
        raise missing
    try:
        # The default journal, unlike WAL, works on the network drives where results often lie.
        with closing(sqlite3.connect(file, timeout=60, isolation_level=None)) as db:
            db.row_factory = sqlite3.Row
            db.execute("BEGIN" if reading else "BEGIN IMMEDIATE")
            version = db.execute("PRAGMA user_version").fetchone()[0]
            if version > FORMAT:
                raise AlcieError(f"{file} has format {version}, and this ALCIE reads {FORMAT}: upgrade it.")
            if version == 0:
                if not create:
                    raise missing
                for statement in _SCHEMA:
                    db.execute(statement)
            yield db
            db.execute("COMMIT")
    except sqlite3.DatabaseError as error:
        raise AlcieError(f"Cannot use {file}: {error}.") from error


def trials(db: sqlite3.Connection) -> list[Trial]:
    """The stored trials."""
    row = db.execute("SELECT trials FROM study").fetchone()
    return [Trial(**fields) for fields in json.loads(row["trials"])] if row else []


def store_trials(db: sqlite3.Connection, stimuli: str, new: list[Trial]) -> None:
    """Replace the trials. The study's random key tells its cookie from other studies' on the same host."""
    # The key outlives a rebuild, since a server that is already running goes on naming its cookie after it.
    db.execute(
        "INSERT INTO study SELECT lower(hex(randomblob(6))), '', '' WHERE NOT EXISTS (SELECT * FROM study)"
    )
    db.execute(
        "UPDATE study SET stimuli = ?, trials = ?", (stimuli, json.dumps([asdict(trial) for trial in new]))
    )


def shuffled_plan(shown: list[Trial], rng: random.Random) -> list[Step]:
    """A random order of trials and captions. An image's second showing follows all first showings."""
    first: dict[str, int] = {}
    again = []
    for index in rng.sample(range(len(shown)), len(shown)):
        if first.setdefault(shown[index].image, index) != index:
            again.append(index)
    opening = rng.sample(list(first.values()), len(first))
    rng.shuffle(again)
    if again and shown[opening[-1]].image == shown[again[0]].image:
        opening.reverse()
    return [(i, rng.sample(shown[i].texts, len(shown[i].texts))) for i in opening + again]


def enrol(db: sqlite3.Connection, token_hash: str, consent: str, age: str, gender: str) -> None:
    """Add a participant, with the words they agreed to and their own order. A repeat changes nothing."""
    plan = shuffled_plan(trials(db), random.Random(token_hash))
    db.execute(
        "INSERT INTO participants (token_hash, consent, age, gender, plan) VALUES (?, ?, ?, ?, ?)"
        " ON CONFLICT DO NOTHING",
        (token_hash, consent, age, gender, json.dumps(plan)),
    )


@dataclass(frozen=True)
class Standing:
    """Where one participant stands."""

    participant: int
    plan: list[Step]
    answered: int


def progress(db: sqlite3.Connection, token_hash: str) -> Standing | None:
    """None until the token's holder has consented."""
    row = db.execute(
        "SELECT id, plan, (SELECT count(*) FROM answers WHERE participant = id) AS answered"
        " FROM participants WHERE token_hash = ?",
        (token_hash,),
    ).fetchone()
    return Standing(row["id"], json.loads(row["plan"]), row["answered"]) if row else None


def recorded(db: sqlite3.Connection, at: Standing, position: int) -> Answer:
    """The stored answer to one of a participant's pages."""
    row = db.execute(
        "SELECT * FROM answers WHERE participant = ? AND position = ?", (at.participant, position)
    ).fetchone()
    return Answer(json.loads(row["ratings"]), row["choice"], row["comment"])


def record(db: sqlite3.Connection, at: Standing, answer: Answer) -> None:
    """Store the answer to a participant's next page."""
    db.execute(
        "INSERT INTO answers (participant, position, ratings, choice, comment) VALUES (?, ?, ?, ?, ?)",
        (at.participant, at.answered + 1, json.dumps(answer.ratings), answer.choice, answer.comment),
    )
