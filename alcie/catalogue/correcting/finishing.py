"""The end of a review: the filled table, and a run that has learned from it."""

import hashlib
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from alcie.base.errors import AlcieError, explain
from alcie.base.files import write_csv
from alcie.base.targets import check_file, check_folder, target_folder, write_targets
from alcie.catalogue import marks
from alcie.catalogue.correcting.photographs import keys_of
from alcie.catalogue.correcting.reviewing import Review
from alcie.catalogue.filling import filled_table, printable
from alcie.catalogue.learning import teach
from alcie.catalogue.new_rows import NothingNew
from alcie.catalogue.products import Products
from alcie.config.loading import load_parameters
from alcie.config.schema import Parameters
from alcie.data.sampling import TooSmall
from alcie.results.held import link, stored_data
from alcie.results.verdict import run_verdict
from alcie.runner.study import run as run_study

RUN = "run"
_WORK = ".learning-"
_DOMAIN = "products"
_FIELDS = ("id", "image", "caption", "category", "product")


def last_change(file: Path) -> int:
    """When a file was last saved, or 0 if it is none."""
    return file.stat().st_mtime_ns if file.is_file() else 0


@dataclass(frozen=True)
class Ending:
    """What is written into `out`. It goes on from a run's folder, or starts a run with these parameters."""

    start: Path | Parameters
    products: Products
    read_at: int
    """The `last_change` of their table before it was read."""
    out: Path
    overrides: Mapping[str, Any]
    trust_code: bool

    @property
    def table(self) -> Path:
        """A workbook comes back as a workbook."""
        file = self.products.source and self.products.source.file
        return self.out / ("captions.xlsx" if file and file.suffix.lower() == ".xlsx" else "captions.csv")

    def check(self) -> None:
        """Refuse to fill rows that may have moved, or to replace what a person has made of an earlier ending."""
        data = self.products.data
        if data and data.path and last_change(data.path) != self.read_at:
            raise AlcieError(
                f"{data.path} has changed. Stop the command and repeat it: your answers are kept"
            )
        try:
            check_file(self.table)
            check_folder(self.out / RUN)
        except AlcieError as error:  # Another --out would leave the answers behind.
            raise AlcieError(str(error).replace("Name another, or move", "Move")) from None

    def _first_run(self, given: Parameters, captions: Mapping[int, str], work: Path) -> Path:
        """All is one domain, since each domain must spare some images for validation and test."""
        rows = self.products.rows.loc[list(captions)].assign(caption=list(captions.values()))
        rows = rows.assign(id=rows["name"].map(printable), category=rows["category"].replace("", _DOMAIN))
        known = dict(zip(self.products.rows.index, self.products.facts, strict=True))
        facts = pd.DataFrame([known[row] for row in rows.index], rows.index).fillna("")
        rows["image"] = rows["image"].map(printable)
        headings = {name: f"{marks.MARK} {name}" for name in _FIELDS}  # A fact may be called category.
        write_csv(file := work / "answers.csv", rows[list(headings)].rename(columns=headings).join(facts))
        data = {
            "path": file,
            "columns": headings | {"facts": list(facts)},
            "domains": {_DOMAIN: sorted(set(rows["category"]))},
            "lowercase": given.data.lowercase,
            "split_by": "image" if given.data.split_by == "image" else "product",
            "split_seed": given.data.split_seed,
        }
        return run_study(load_parameters(given, {"data": data, "out": work / "first"}))

    def _learn(self, suggestions: pd.DataFrame, captions: Mapping[int, str]) -> list[str]:
        """The work goes on in a hidden folder, where it resumes for as long as the answers are the same."""
        asked = [str(self.start), dict(self.overrides), captions, keys_of(self.products.rows)]
        work = self.out / f"{_WORK}{hashlib.sha256(ascii(asked).encode()).hexdigest()[:16]}"
        for stale in set(self.out.glob(f"{_WORK}*")) - {work}:
            shutil.rmtree(stale)
        start, overrides, notes = self.start, dict(self.overrides), []
        if isinstance(start, Parameters):
            overrides |= {"device": start.device, "cache": start.cache, "data.domains": start.data.domains}
            overrides |= {"data.columns": dict(self.products.data.columns) if self.products.data else {}}
            start = self._first_run(start, captions, work)
        # A workbook's formulas have no value until a spreadsheet saves it, so the run learns from text.
        work.mkdir(exist_ok=True)
        table = work / "captions.csv"
        table.write_bytes(filled_table(self.products, suggestions, table, captions))
        lesson = teach(start, table, None, work / RUN, overrides, trust_code=self.trust_code)
        notes += [note.replace(str(work / RUN), str(self.out / RUN)) for note in lesson.notes]
        if isinstance(self.start, Parameters):
            splits = stored_data(work / RUN)[0]["split"]
            held = (splits != "train").sum()
            notes.append(f"It keeps every approved caption, and holds {held:,} of them out to score itself.")
        with target_folder(self.out / RUN) as folder:
            hidden = shutil.ignore_patterns(".*")
            shutil.copytree(work / RUN, folder, ignore=hidden, copy_function=link, dirs_exist_ok=True)
        shutil.rmtree(work)
        return notes

    def write(self, review: Review) -> list[tuple[str, str]]:
        """Returns what was made, in words. The table comes first, so that it stands even if learning fails."""
        self.check()
        suggested, captions = review.by_row(review.suggestions()), review.by_row(review.captions())
        suggestions = pd.DataFrame(list(suggested.values()), list(suggested), list(marks.ADDED))
        write_targets({self.table: filled_table(self.products, suggestions, self.table, captions)})
        table = printable(self.table)
        counts = f"{len(captions):,} approved, {len(suggested) - len(captions):,} with a suggestion only"
        outcome = [("The table", f"{table}\n{counts}")]
        if review.left_out:
            outcome.append(("Left out", review.left_out))
        if not captions:
            return [*outcome, ("No run", "No caption has been approved, so there is nothing to learn.")]
        try:
            notes = self._learn(suggestions, captions)
        except NothingNew:
            return [*outcome, ("No run", "The run has every approved caption already.")]
        except TooSmall:
            why = "A new run needs at least three products with different captions, to train, validate and test."
            return [*outcome, ("No run", why)]
        except (AlcieError, OSError) as error:
            raise AlcieError(
                f"{table} is written, but nothing was learned: {explain(error) or error}"
            ) from error
        run = self.out / RUN
        return [
            *outcome,
            ("The run", "\n".join([printable(run), *notes])),
            ("Verdict", run_verdict(run).text),
        ]
