"""What `alcie learn` finds in a table: the run's dataset, grown by what is new or corrected."""

import logging
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from alcie.base.errors import AlcieError
from alcie.catalogue import marks
from alcie.catalogue.additions import (
    NO_CATEGORY,
    changed_rows,
    homes,
    images_of,
    leaking,
    named_as_known,
    split_new,
    with_sketches,
)
from alcie.catalogue.approving import answered_rows, brought_up_to_date, reworded_rows, with_approvals
from alcie.catalogue.captioning import Trained
from alcie.catalogue.layouts import read_later
from alcie.data import SPLITS, Data, Dataset, load_dataset
from alcie.data.images import inspect
from alcie.data.readers import read_source
from alcie.data.source import Source
from alcie.results.approved import read_approved
from alcie.results.held import stored_data
from alcie.results.updates import update_names

log = logging.getLogger(__name__)


class NothingNew(AlcieError):
    """The run has all that a table could teach it."""


@dataclass(frozen=True)
class Growth:
    """`dataset` has the run's rows where they were, and then the new ones."""

    dataset: Dataset
    old: pd.DataFrame
    """The run's rows as they were."""
    updated: np.ndarray
    """The rows to train on that belong to its own domains: new ones, and those with another caption or facts."""
    approved: pd.DataFrame
    """All the approved captions, old and new."""
    approvals: int
    """How many of them are new."""

    @property
    def known(self) -> int:
        """How many rows the run has."""
        return len(self.old)

    def without_update(self) -> "Growth":
        """Only the new domains and the approved captions."""
        new = self.dataset.table[self.known :]
        table = pd.concat([self.old, new[~new["domain"].isin(self.old["domain"])]], ignore_index=True)
        return replace(self, dataset=replace(self.dataset, table=table), updated=self.updated[:0])

    def describe(self) -> str:
        """What is new in each domain."""
        table, lines = self.dataset.table, []
        new, changed = table[self.known :], table.iloc[self.updated[self.updated < self.known]]
        for domain in self.dataset.domains:
            splits, said = new["split"][new["domain"] == domain], []
            if parts := [f"{count:,} {split}" for split in SPLITS if (count := (splits == split).sum())]:
                said.append(f"{len(splits):,} new image(s) ({', '.join(parts)})")
            if count := (changed["domain"] == domain).sum():
                said.append(f"{count:,} with a changed caption or fact")
            if said:
                known = (table["domain"][: self.known] == domain).any()
                lines.append(f"{domain}{'' if known else ', a new domain'}: {', '.join(said)}")
        if self.approvals:
            lines.append(f"{self.approvals:,} approved caption(s), which their photographs will get back")
        return "\n".join(lines)


def _as_new_domain(data: Data, old: pd.DataFrame, domain: str) -> pd.DataFrame:
    """A whole catalogue, dealt as a study would deal it, less the rows that leak across an old split."""
    new = load_dataset(data, as_domain=domain).table
    if data.split_by == "product" and (leaks := leaking(new, with_sketches(old, new))).any():
        log.warning(
            "Left out %d new image(s) whose caption or content is in another of the run's splits", leaks.sum()
        )
        new = new[~leaks]
    if empty := [split for split in SPLITS if split not in set(new["split"])]:
        raise AlcieError(
            f"No image of '{domain}' is left for {empty[0]}: the run has them already, in other splits"
        )
    # Two catalogues may both count their rows from 1.
    return new.assign(id=f"{domain}/" + new["id"], product=f"{domain}/" + new["product"])


def _corrections(source: Source, data: Data) -> Source | None:
    """Of a file from `alcie caption --to`, the rows that a person changed or approved. None for another table."""
    if (answers := marks.answers(source)) is None:
        return None
    given = answers[answers != ""]
    counts = f"{len(given):,} of {len(answers):,} captions were corrected or approved"
    if given.empty:
        raise AlcieError(f"{data.path} holds nothing to learn: {counts}. {marks.HOW_TO_ANSWER}")
    log.info("%s. The others are not learned", counts)
    if data.lowercase and (given != given.str.lower()).any():
        log.warning("The run has data.lowercase, so your corrections are learned in lower case")
    rows = source.rows[source.rows.index.isin(given.index)]
    return replace(source, rows=rows.assign(caption=given[rows.index].to_numpy()))


def _placed(trained: Trained, table: pd.DataFrame, old: pd.DataFrame) -> pd.DataFrame:
    """The new rows, each in its domain. A model is loaded only for missing categories."""
    new = table[~table["digest"].isin(old["digest"])].copy()
    new["domain"] = new["domain"].mask(new["domain"] == "", homes(new, old))
    if (unplaced := new["domain"] == "").any():
        log.info(
            "%d image(s) have no domain by their category, so each joins the one that it looks most like",
            unplaced.sum(),
        )
        new.loc[unplaced, "domain"] = trained.reviewer.domains(new["image"][unplaced].tolist())
    return new.assign(category=new["category"].mask(new["category"] == NO_CATEGORY, new["domain"]))


def _new_images(
    trained: Trained, new: pd.DataFrame, data: Data, old: pd.DataFrame, learn_all: bool
) -> pd.DataFrame:
    """Those that can be used, each in its split."""
    new = split_new(new, old, data, learn_all)
    # Approved suggestions are the ones that the model got right, so among the scored images they would flatter it.
    if learn_all and (held := (new["split"] != "train") & new["domain"].isin(old["domain"])).any():
        log.info(
            "%d caption(s) are tied to validation or test products. They stick, but are not trained on",
            held.sum(),
        )
        new = new[~held].copy()
    # A product may be photographed again under its old name.
    while (taken := new["id"].isin(old["id"])).any():
        new["id"] = new["id"].mask(
            taken | new["id"].duplicated(), new["id"] + f" {next(update_names(trained.manifest))}"
        )
    return new


def _taken_over(changed: pd.DataFrame, old: pd.DataFrame, data: Data) -> pd.DataFrame:
    """The changed rows, but a caption that would alter what is scored, or give it away, stays as it was."""
    was = old.loc[changed.index]
    reworded, held = changed["caption"] != was["caption"], changed["split"] != "train"
    leaks = leaking(changed, old) & reworded & ~held if data.split_by == "product" else held & False
    for count, which in (
        ((reworded & held).sum(), "are those of validation or test images"),
        (leaks.sum(), "are what a validation or test image has too"),
    ):
        if count:
            log.warning(
                "%d changed caption(s) %s. They stick, but are not trained on, so that scores stay fair",
                count,
                which,
            )
    rows = changed.assign(
        caption=changed["caption"].mask(held | leaks, was["caption"]),
        image=changed["image"].mask(held, was["image"]),
    )
    return rows[(rows["caption"] != was["caption"]) | (rows["facts"] != was["facts"])]


def read_growth(trained: Trained, given: Data, domain: str | None, fixed: Collection[str]) -> Growth:
    """Read the table that `given` names beside the run's rows. `fixed` are the keys that the command sets."""
    assert given.path
    run, file, about = trained.folder, given.path, trained.manifest["data"]
    source, data = read_later(given, trained.image_root, read_source, fixed)
    old, approved = stored_data(run)[0], read_approved(run)
    corrections = _corrections(source := named_as_known(source, old), data)
    for locator in old["image"][old["image"] != ""]:
        inspect(locator)
    if domain and domain not in about["domains"] and not corrections:
        rows = placed = new = _as_new_domain(data, old, domain)
        table, changed, taken = old, old[:0], old[:0]
    else:
        if (rows := images_of(corrections or source, data, old, domain, bool(corrections))).empty:
            raise AlcieError(
                f"No row of {file} can be used. If its images lie elsewhere, name their folder in data.image_root"
            )
        rows = rows if corrections else brought_up_to_date(rows, source, approved, data)
        table = (old := with_sketches(old, rows)).copy()
        changed = changed_rows(rows, old, data.columns.facts or [])
        taken, placed = _taken_over(changed, old, data), _placed(trained, rows, old)
        new = _new_images(
            trained, placed, data, pd.concat([old, taken], ignore_index=True), bool(corrections)
        )
        table.loc[taken.index, ["caption", "image", "facts"]] = taken[["caption", "image", "facts"]]
    table = pd.concat([table, new], ignore_index=True).astype({"bytes": int})
    theirs = (
        answered_rows(corrections, data, placed, old)
        if corrections
        else reworded_rows(rows, changed, old, approved)
    )
    approved, approvals = with_approvals(approved, theirs, table)
    retrained = taken.index[taken["split"] == "train"]
    if not (len(retrained) or approvals or "train" in set(new["split"])):
        why = (
            f"its {len(new):,} new image(s) all belong to validation or test products"
            if len(new)
            else "it has every usable row"
        )
        raise NothingNew(f"{file} holds nothing for {run} to learn: {why}")

    grown = (table.index >= len(old)) & table["domain"].isin(about["domains"]) & (table["split"] == "train")
    domains = tuple(dict.fromkeys([*about["domains"], *new["domain"]]))
    name = about["name"] if file.stem in about["name"].split(" and ") else f"{about['name']} and {file.stem}"
    synthetic = about["synthetic"] or bool(new["id"].str.contains(r"drawn-[a-z]+-\d{3}-\d+").any())
    dataset = Dataset(table, domains, name, synthetic, data.split_by)
    return Growth(dataset, old, np.r_[retrained, np.flatnonzero(grown)].astype(int), approved, approvals)
