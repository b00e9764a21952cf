"""What `alcie learn` finds in a table: the run's dataset, grown by what is new or corrected."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from alcie.base.errors import AlcieError
from alcie.catalogue.additions import corrected, images_of, leaking, read_first, split_new, with_sketches
from alcie.catalogue.captioning import Trained
from alcie.config.loading import load_parameters
from alcie.config.schema import Parameters
from alcie.data import SPLITS, Data, Dataset, load_dataset
from alcie.data.cells import tidy_text
from alcie.data.headers import fold
from alcie.data.images import inspect
from alcie.data.source import Source
from alcie.data.tables import cell_text
from alcie.results.held import stored_data
from alcie.results.run_files import read_image_root
from alcie.results.updates import update_names

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Growth:
    """`dataset` has the run's rows where they were, and then the new ones."""

    dataset: Dataset
    known: int
    """How many rows the run has."""
    updated: np.ndarray
    """The rows to train on that belong to its own domains: new ones, and those with another caption."""

    def describe(self) -> str:
        """What is new in each domain."""
        table, lines = self.dataset.table, []
        new, changed = table[self.known :], table.iloc[self.updated[self.updated < self.known]]
        for domain in self.dataset.domains:
            splits, said = new["split"][new["domain"] == domain], []
            if parts := [f"{count:,} {split}" for split in SPLITS if (count := (splits == split).sum())]:
                said.append(f"{len(splits):,} new image(s) ({', '.join(parts)})")
            if count := (changed["domain"] == domain).sum():
                said.append(f"{count:,} changed caption(s)")
            if said:
                known = (table["domain"][: self.known] == domain).any()
                lines.append(f"{domain}{'' if known else ', a new domain'}: {', '.join(said)}")
        return "\n".join(lines)


def _layouts(data: Data, overrides: Mapping[str, Any]) -> list[Data]:
    """The run's columns; the same for a table of one category; and only those that the command names."""
    given = {
        key: value for key, value in overrides.items() if key.startswith(("data.columns", "data.reader"))
    }
    usual = load_parameters(Parameters(published=True), given).data
    layouts = [
        data,
        data.model_copy(
            update={"columns": data.columns.model_copy(update={"category": usual.columns.category})}
        ),
        data.model_copy(update={"columns": usual.columns, "reader": usual.reader}),
    ]
    return [layout for at, layout in enumerate(layouts) if layout not in layouts[:at]]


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
    """Of a file from `alcie caption --to`, the rows whose caption is not the suggested one. None for another table."""
    extras = source.extras.rename(columns=lambda name: fold(str(name)))
    reviewed = {"confidence", "review"} <= {*extras}
    if "suggested" not in extras:
        if reviewed:
            raise AlcieError(
                f"{data.path} has no column 'suggested', so your corrections cannot be told from the model's own "
                "captions. Delete the rows that you did not correct, and add an empty column headed suggested"
            )
        return None
    captions = source.rows["caption"].map(cell_text).map(tidy_text)
    edited = captions != extras["suggested"].reindex(captions.index).map(cell_text).map(tidy_text)
    if edited.all() and not reviewed:  # A shop's own column of that name.
        return None
    counts = f"{edited.sum():,} of {len(edited):,} captions were corrected"
    if not edited.any():
        raise AlcieError(f"{data.path} holds nothing to learn: {counts}")
    log.info("%s. The others are as suggested, and are not learned", counts)
    if data.lowercase and (captions != captions.str.lower())[edited].any():
        log.warning("The run has data.lowercase, so your corrections are learned in lower case")
    return replace(source, rows=source.rows[edited])


def _what_is_new(
    trained: Trained, table: pd.DataFrame, data: Data, old: pd.DataFrame, learn_all: bool
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The new rows, and the run's rows that have another caption. A model is loaded only for missing categories."""
    if table.empty:
        raise AlcieError(
            f"No row of {data.path} can be used. If its images lie elsewhere, name their folder in data.image_root"
        )
    changed, new = corrected(table, old), table[~table["digest"].isin(old["digest"])].copy()
    if (unplaced := new["domain"] == "").any():
        log.info(
            "%d image(s) have no category, so each joins the domain that it looks most like", unplaced.sum()
        )
        new.loc[unplaced, "domain"] = new.loc[unplaced, "category"] = trained.reviewer.domains(
            new["image"][unplaced].tolist()
        )
    if data.split_by == "product" and (leaks := leaking(changed, old)).any():
        log.warning("Left out %d changed caption(s) that a validation or test image has too", leaks.sum())
        changed = changed[~leaks]
    new = split_new(new, pd.concat([old, changed], ignore_index=True), data, learn_all)
    # A product may be photographed again under its old name.
    while (taken := new["id"].isin(old["id"])).any():
        new["id"] = new["id"].mask(
            taken | new["id"].duplicated(), new["id"] + f" {next(update_names(trained.manifest))}"
        )
    return new, changed


def read_growth(trained: Trained, given: Data, domain: str | None, overrides: Mapping[str, Any]) -> Growth:
    """Read the table that `given` names beside the run's rows."""
    assert given.path
    run, file, about = trained.folder, given.path, trained.manifest["data"]
    source, data = read_first(_layouts(given, overrides), read_image_root(run))
    old, corrections = stored_data(run)[0], _corrections(source, data)
    for locator in old["image"][old["image"] != ""]:
        inspect(locator)
    if domain and domain not in about["domains"] and not corrections:
        new, changed = _as_new_domain(data, old, domain), old[:0]
    else:
        rows = images_of(corrections or source, data, old, domain)
        old = with_sketches(old, rows)
        new, changed = _what_is_new(trained, rows, data, old, learn_all=bool(corrections))
    if changed.empty and "train" not in set(new["split"]):
        why = (
            f"its {len(new):,} new image(s) all belong to validation or test products"
            if len(new)
            else "it has every usable row"
        )
        raise AlcieError(f"{file} holds nothing for {run} to learn: {why}")

    table = pd.concat([old, new], ignore_index=True).astype({"bytes": int})
    table.loc[changed.index, ["caption", "image"]] = changed[["caption", "image"]]
    grown = (table.index >= len(old)) & table["domain"].isin(about["domains"]) & (table["split"] == "train")
    domains = tuple(dict.fromkeys([*about["domains"], *new["domain"]]))
    name = about["name"] if file.stem in about["name"].split(" and ") else f"{about['name']} and {file.stem}"
    synthetic = about["synthetic"] or bool(new["id"].str.contains(r"drawn-[a-z]+-\d{3}-\d+").any())
    dataset = Dataset(table, domains, name, synthetic, data.split_by)
    return Growth(dataset, len(old), np.r_[changed.index, np.flatnonzero(grown)].astype(int))
