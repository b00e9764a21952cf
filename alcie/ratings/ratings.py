"""The ratings file: a row for each participant, page and strategy. docs/user-study.md lists its columns."""

import json
from pathlib import Path

import pandas as pd

from alcie.base.errors import AlcieError
from alcie.base.files import csv_text
from alcie.base.targets import write_targets
from alcie.ratings import database
from alcie.ratings.database import DIMENSIONS

PAGE = ["participant", "image", "checkpoint"]
REQUIRED = ["participant", "image", "domain", "phase", "strategy", *DIMENSIONS, "preferred"]
OPTIONAL = ["checkpoint", "caption", "simulated", "stimuli", "position"]

_FLAGS = {"true": "1", "yes": "1", "false": "0", "no": "0", "": "0"}


def path(out: Path) -> Path:
    """The file that the analysis reads."""
    return database.folder(out) / "ratings.csv"


def counted(count: int, noun: str) -> str:
    """A count with its noun: "1 image", "24 images"."""
    return f"{count} {noun}{'' if count == 1 else 's'}"


def collected(out: Path) -> pd.DataFrame:
    """Every stored answer, as the rows of a ratings file."""
    with database.connect(out, reading=True) as db:
        trials = database.trials(db)
        study = db.execute("SELECT key, stimuli FROM study").fetchone()
        people = {person["id"]: person for person in db.execute("SELECT * FROM participants")}
        answers = db.execute("SELECT * FROM answers ORDER BY participant, position").fetchall()
    plans = {number: json.loads(person["plan"]) for number, person in people.items()}
    finished = {answer["participant"] for answer in answers if answer["position"] == len(trials)}
    rows = []
    for answer in answers:
        person = people[answer["participant"]]
        index, texts = plans[person["id"]][answer["position"] - 1]
        trial, given = trials[index], json.loads(answer["ratings"])
        for strategy, caption in trial.captions.items():
            slot = texts.index(caption) + 1
            rows.append(
                {
                    # The key keeps participants apart when several studies' files are joined.
                    "participant": f"p{person['id']}-{study['key'][:6]}",
                    "image": trial.image,
                    "domain": trial.domain,
                    "phase": trial.phase,
                    "strategy": strategy,
                    **given[slot - 1],
                    "preferred": "" if answer["choice"] is None else int(answer["choice"] == slot),
                    "checkpoint": trial.checkpoint,
                    "after_domain": trial.after_domain,
                    "caption": caption,
                    "position": answer["position"],
                    "slot": slot,
                    "comment": answer["comment"],
                    "answered": answer["answered"],
                    "finished": int(person["id"] in finished),
                    "age": person["age"],
                    "gender": person["gender"],
                    "simulated": 0,
                    "stimuli": study["stimuli"],
                }
            )
    return pd.DataFrame(rows)


def export(out: Path, to: Path | None = None) -> str:
    """Write the answers so far, and return a line about them."""
    table, file = collected(out), to or path(out)
    if table.empty:
        raise AlcieError(f"Nobody has answered yet: run `alcie study serve {out}` and share its address.")
    write_targets({file: csv_text(table)})
    finished = table.groupby("participant")["finished"].max()
    return (
        f"{file}: {len(table)} rows from {counted(len(finished), 'participant')}, {finished.sum()} finished."
    )


def newer_pages(out: Path, rated: pd.DataFrame | None) -> int:
    """How many answered pages the database has gained since `rated`, which `read` gave, was exported.

    A page that `rated` lacks, but that is older than one it holds, was deleted on purpose and is not counted.
    """
    if not database.path(out).is_file() or (pages := collected(out)).empty:
        return 0
    pages = pages.drop_duplicates(PAGE).astype(str)
    if rated is None:
        return len(pages)
    held = pd.Series(False, pages.index)
    # A spreadsheet may have made 0417 into 417, or someone may have deleted the positions.
    for key in (PAGE, ["participant", "position"]):
        held |= pd.MultiIndex.from_frame(pages[key]).isin(pd.MultiIndex.from_frame(rated[key]))
    return int((~held & (pages["answered"] >= max(pages["answered"][held], default=""))).sum())


def _text(file: Path) -> pd.DataFrame:
    from alcie.data.tables import read_table  # Slow to import, and most reports have no ratings.

    text = read_table(file, REQUIRED, OPTIONAL)
    return text.reindex(columns=REQUIRED + OPTIONAL, fill_value="").reset_index(drop=True)


def _whole(text: pd.Series) -> pd.Series:
    """4, and a spreadsheet's 4.0, 4,00 or 4E+00. Anything else becomes -1."""
    numbers = pd.to_numeric(text.str.replace(",", "."), errors="coerce")
    return numbers.where(numbers.between(0, 1e6) & (numbers == numbers.round()), -1).astype(int)


def _one_spelling(text: pd.Series) -> pd.Series:
    """Labels that differ only in case, spacing or Unicode form all take the first one's spelling."""
    key = text.str.normalize("NFKC").str.casefold().str.split().str.join(" ")
    return text.groupby(key).transform("first")


def read(file: Path) -> pd.DataFrame:
    """Read and check a ratings file, whether exported or made by other means."""
    text = _text(file)
    if text.empty:
        raise AlcieError(f"{file} has no ratings.")
    table = text.copy()

    def refuse(wrong: pd.Series, column: str, expected: str) -> None:
        if wrong.any():
            row = text[wrong].iloc[0]
            raise AlcieError(
                f"{file}: {column} is {row[column]!r} for participant {row['participant']!r}, "
                f"image {row['image']!r} and strategy {row['strategy']!r}; {expected}."
            )

    for column in ("participant", "image", "domain", "strategy"):
        refuse(text[column] == "", column, "it cannot be empty")
    for column in ("domain", "strategy"):
        table[column] = _one_spelling(text[column])
    for column in ("phase", *DIMENSIONS):
        table[column] = _whole(text[column])
    refuse(table["phase"] < 1, "phase", "expected the domain's place in the learning order, from 1")
    for column in DIMENSIONS:
        refuse(~table[column].between(1, 5), column, "expected a whole number from 1 to 5")
    for column in ("preferred", "simulated"):
        flags = _whole(text[column].str.lower().replace(_FLAGS))
        refuse(~flags.between(0, 1), column, "expected 1 or 0")
        table[column] = flags.astype(bool)
    table["checkpoint"] = text["checkpoint"].str.lower().replace("", "late")
    refuse(~table["checkpoint"].isin(["early", "late"]), "checkpoint", "expected early or late")
    refuse(table.duplicated([*PAGE, "strategy"]), "strategy", "that row appears twice")
    for column, within in (("domain", "image"), ("phase", "domain"), ("domain", "phase")):
        first = table.groupby(within)[column].transform("first")
        if (differs := table[column] != first).any():
            refuse(
                differs, column, f"an earlier row of the same {within} has {str(first[differs].iloc[0])!r}"
            )
    refuse(
        table["simulated"] != table["simulated"].iloc[0], "simulated", "keep simulated and real ratings apart"
    )
    chosen = table[table["preferred"] & (table["caption"] != "")]
    several = chosen.groupby(PAGE)["caption"].transform("nunique").reindex(table.index) > 1
    refuse(several, "preferred", "another caption of that page is preferred too, and the choice is of one")
    strategies = list(table["strategy"].unique())
    short = table.groupby(PAGE)["strategy"].transform("size") < len(strategies)
    refuse(short, "image", f"it needs a row for each of {', '.join(strategies[:10])}")
    if len(strategies) < 2 or "late" not in set(table["checkpoint"]):
        raise AlcieError(f"{file} needs ratings of at least two strategies, at the late checkpoint.")
    return table
