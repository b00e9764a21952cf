"""What `alcie learn` is to teach a run: its settings, and the rows that a table adds to it."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from alcie.base.errors import AlcieError
from alcie.base.validation import validate
from alcie.catalogue.additions import corrected, images_of, is_reviewed, leaking, read_first, split_new
from alcie.catalogue.captioning import Trained
from alcie.config.loading import load_parameters
from alcie.config.runs import RunSettings, stored_settings
from alcie.config.schema import Parameters
from alcie.data import SPLITS, Data, Dataset, load_dataset
from alcie.data.catalogue import Catalogue
from alcie.data.images import inspect
from alcie.metrics.captions import still_found
from alcie.results.held import stored_data
from alcie.results.manifests import Manifest, new_manifest
from alcie.results.updates import update_names

log = logging.getLogger(__name__)
SETTABLE = (
    *(f"training.{key}" for key in ("epochs", "learning_rate", "batch_size")),
    *("memory.capacity", "metrics", "device", "cache", "tracker"),
)
_CARRIED = ("lowercase", "split_by", "split_seed", "columns", "reader", "domains", "clusters")
"""Of the run's `data`. Its bounds chose among other rows."""


@dataclass(frozen=True)
class Teaching:
    """`dataset` has the run's rows where they were, and then the new ones."""

    run: Path
    stored: Manifest
    parameters: Parameters
    settings: RunSettings
    dataset: Dataset
    known: int
    """How many rows the run has."""
    updated: np.ndarray
    """The rows to train on that belong to its own domains: new ones, and those with another caption."""

    @cached_property
    def updates(self) -> dict[str, np.ndarray]:
        """The phases that train on `updated`: one, or one a domain if the method keeps domains apart."""
        parts, domains = [self.updated], self.dataset.table["domain"].to_numpy()[self.updated]
        if self.settings.method != "replay" and self.settings.build_method().keeps_domains_apart:
            parts = [self.updated[domains == domain] for domain in self.dataset.domains]
        return dict(zip(update_names(self.stored), filter(len, parts), strict=False))

    @property
    def new_domains(self) -> tuple[str, ...]:
        """Each gets a phase, after the update."""
        return self.dataset.domains[len(self.stored["data"]["domains"]) :]

    def manifest(self) -> Manifest:
        """That of the run to be made."""
        parent = {key: self.stored[key] for key in ("model", "strategy", "seed")}
        manifest = new_manifest(self.settings, self.dataset, self.parameters)
        manifest["taught"] = parent | {"data": self.stored["data"]["fingerprint"]}
        domains = self.dataset.table["domain"]
        grown = {name: domains.iloc[rows].unique().tolist() for name, rows in self.updates.items()}
        if updates := self.stored.get("updates", {}) | grown:
            manifest |= {"updates": updates, "last_phase": (*grown, *self.new_domains)[-1]}
        return manifest

    def describe(self) -> str:
        """What is new in each domain."""
        table, lines = self.dataset.table, []
        changed = table.iloc[self.updated[self.updated < self.known]]
        for domain in self.dataset.domains:
            splits = table["split"][self.known :][table["domain"][self.known :] == domain]
            parts = [f"{count:,} {split}" for split in SPLITS if (count := (splits == split).sum())]
            said = [f"{len(splits):,} new image(s) ({', '.join(parts)})"] if parts else []
            said += (
                [f"{count:,} changed caption(s)"] if (count := (changed["domain"] == domain).sum()) else []
            )
            if said:
                lines.append(
                    f"{domain}{', a new domain' if domain in self.new_domains else ''}: {', '.join(said)}"
                )
        return "\n".join(lines)


def _parameters(stored: Manifest, file: Path, domain: str | None, overrides: Mapping[str, Any]) -> Parameters:
    if other := [key for key in overrides if not key.startswith("data.") and key not in SETTABLE]:
        raise AlcieError(f"'{other[0]}' is the run's own; only data.*, {', '.join(SETTABLE)} can be set")
    if moot := overrides.keys() & {"data.path", "data.order", *(["data.domains"] if domain else [])}:
        raise AlcieError(f"'{min(moot)}' cannot be set: --data and --domain say what is learned")
    settings, data = stored_settings(stored), stored["data"]["settings"]
    if "memory.capacity" in overrides and not settings.has_memory:
        raise AlcieError(f"memory.capacity cannot be set: the strategy '{settings.strategy}' keeps no memory")
    values = {
        "models": {stored["model"]: stored["parameters"]["model"]},
        "data": {key: data[key] for key in _CARRIED if key in data} | {"path": file},
        "training": settings.training,
        # A capacity given as a share of the training data does not grow by itself.
        "memory": dict(settings.memory) | {"capacity": stored["capacity"]},
    }
    scoring = stored["scoring"] | {"metrics": still_found(stored["scoring"]["metrics"])}
    return load_parameters(validate(Parameters, values | scoring), overrides)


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
    if data.split_by == "product" and (leaks := leaking(new, old)).any():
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


def _what_is_new(
    trained: Trained, source: Catalogue, data: Data, old: pd.DataFrame, domain: str | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The new rows, and the run's rows that have another caption."""
    table = images_of(source, data, old, domain)
    if reviewed := "confidence" in table:
        own = trained.reviewer.unedited(table)
        log.info(
            "%d of %d captions were corrected. The others are the run's own, and are not learned",
            (~own).sum(),
            len(own),
        )
        table = table[~own]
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
    new = split_new(new, pd.concat([old, changed], ignore_index=True), data, learn_all=reviewed)
    while (
        taken := new["id"].isin(old["id"])
    ).any():  # A product may be photographed again under its old name.
        new["id"] = new["id"].mask(
            taken | new["id"].duplicated(), new["id"] + f" {next(update_names(trained.manifest))}"
        )
    return new, changed


def plan_teaching(
    run: Path, stored: Manifest, file: Path, domain: str | None, overrides: Mapping[str, Any]
) -> Teaching:
    """Read `file` beside the run's rows. A model is loaded only for corrected captions and missing categories."""
    parameters, settings = _parameters(stored, file, domain, overrides), stored_settings(stored)
    settings.check_sources()
    settings = replace(settings, training=parameters.training, memory=parameters.memory)
    about, old = stored["data"], stored_data(run)[0]
    root = about["settings"].get("image_root")
    source, data = read_first(_layouts(parameters.data, overrides), root and Path(root))
    for locator in old["image"][old["image"] != ""]:
        inspect(locator)
    domain = next((name for name in about["domains"] if name.casefold() == (domain or "").casefold()), domain)
    reviewed = is_reviewed(source)
    if domain and domain not in about["domains"] and not reviewed:
        new, changed = _as_new_domain(data, old, domain), old[:0]
    else:
        trained = Trained(run, {key: overrides[key] for key in overrides.keys() & {"device", "cache"}})
        new, changed = _what_is_new(trained, source, data, old, domain)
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
    # The next teaching reads as this run did, whichever layout this table had.
    layout = parameters.data.model_copy(
        update={"image_root": parameters.data.image_root or (root and Path(root))}
    )
    parameters = parameters.model_copy(update={"data": layout})
    return Teaching(
        run,
        stored,
        parameters,
        settings,
        dataset,
        len(old),
        np.r_[changed.index, np.flatnonzero(grown)].astype(int),
    )
