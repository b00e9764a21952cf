"""Teaching a finished run one more domain."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from alcie.base.files import drop_scratch, read_csv, write_json
from alcie.base.validation import validate
from alcie.config.loading import load_parameters
from alcie.config.runs import RunSettings, stored_settings
from alcie.config.schema import Parameters
from alcie.data import SPLITS, Dataset, load_dataset
from alcie.data.groups import normalise
from alcie.data.images import inspect
from alcie.errors import AlcieError
from alcie.metrics.captions import Scorer, still_found
from alcie.runner.jobs import score, start_run
from alcie.store.data import stored_data
from alcie.store.folders import CHECKPOINT, UNTRAINED, finished_manifest, is_finished, locked, read_manifest
from alcie.store.manifests import Manifest, difference, new_manifest, refuse
from alcie.store.results import read_state
from alcie.training.finishing import finish
from alcie.training.loop import Phase, train

log = logging.getLogger(__name__)


def _parameters(manifest: Manifest, file: Path, overrides: Mapping[str, Any]) -> Parameters:
    """The run's own settings. Its bounds and columns described another catalogue, so they do not carry over."""
    if other := [key for key in overrides if not key.startswith("data.") and key not in ("device", "cache")]:
        raise AlcieError(f"'{other[0]}' is the run's own; only data.*, device and cache can be set")
    if moot := overrides.keys() & {"data.path", "data.domains", "data.order"}:
        raise AlcieError(f"'{min(moot)}' cannot be set: the whole of --data becomes the one new domain")
    data = {key: manifest["data"]["settings"][key] for key in ("lowercase", "split_by", "split_seed")}
    values = {"models": {manifest["model"]: manifest["parameters"]["model"]}, "data": data | {"path": file}}
    scoring = manifest["scoring"] | {"metrics": still_found(manifest["scoring"]["metrics"])}
    return load_parameters(validate(Parameters, values | scoring), overrides)


def _settings(manifest: Manifest) -> RunSettings:
    settings = stored_settings(manifest)
    settings.check_sources()
    # A capacity given as a share of the training data does not grow with the new domain.
    return replace(settings, memory=settings.memory.model_copy(update={"capacity": manifest["capacity"]}))


def _extended(manifest: Manifest, old: pd.DataFrame, added: Dataset) -> Dataset:
    """The old rows as they were, then the new ones that leak across no old split."""
    new, domain = added.table, added.domains[0]
    leaks = pd.Series(False, new.index)
    for split in SPLITS if added.split_by == "product" else ():
        others = old[old["split"] != split]
        shared = new["digest"].isin(others["digest"]) | new["caption"].map(normalise).isin(
            others["caption"].map(normalise)
        )
        leaks |= shared & (new["split"] == split)
    if leaks.any():
        log.warning(
            "Left out %d new image(s) whose caption or content is in another of the run's splits", leaks.sum()
        )
    new = new[~leaks]
    if empty := [split for split in SPLITS if split not in set(new["split"])]:
        raise AlcieError(
            f"No image of '{domain}' is left for {empty[0]}: the run has them already, in other splits"
        )
    # Two catalogues may both count their rows from 1.
    new = new.assign(id=f"{domain}/" + new["id"], product=f"{domain}/" + new["product"])
    data = manifest["data"]
    table, name = pd.concat([old, new], ignore_index=True), f"{data['name']} and {added.name}"
    return Dataset(
        table, (*data["domains"], domain), name, data["synthetic"] or added.synthetic, added.split_by
    )


def _claim(out: Path, manifest: Manifest) -> None:
    """`out` must be new, empty, or this same command's run, cut short or finished."""
    stored = read_manifest(out / "manifest.json")
    if not stored and any(out.glob("[!.]*")):
        raise AlcieError(f"{out} is not empty. Name a new folder")
    if stored and (stored["finished"] or (out / CHECKPOINT).is_file()):
        if stored.get("taught") != manifest["taught"]:
            raise AlcieError(f"{out} holds another run. Name a new folder")
        if change := difference(stored, manifest):
            raise refuse(out, change)


def _before_and_after(out: Path, domains: tuple[str, ...]) -> pd.DataFrame:
    scores = read_csv(out / "scores.csv").query("split == 'test'").rename(columns={"test_domain": "domain"})
    before, after = (
        scores[scores["after_domain"] == name].set_index(["metric", "domain"])["score"]
        for name in domains[-2:]
    )
    return pd.DataFrame({"before": before.reindex(after.index), "after": after}).reset_index()


def learn(
    run: str | Path,
    data: str | Path,
    domain: str,
    out: str | Path,
    overrides: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """Teach the run in the folder `run` the catalogue `data` as one more domain, and make `out` the new run's folder.

    Returns each domain's test scores before and after. `overrides` may set `data.*` keys, `device` and `cache`.
    """
    run, out, domain = Path(run), Path(out), " ".join(domain.split())
    stored = finished_manifest(run)
    if out.resolve().parent.name == "runs" and (out.resolve().parents[1] / "study.json").is_file():
        raise AlcieError(
            f"{out} is among a study's runs, which all share their data. Name a folder outside it"
        )
    if domain == UNTRAINED:
        raise AlcieError(f"'{UNTRAINED}' stands for no training in a run's files. Name the domain otherwise")
    if domain.casefold() in map(str.casefold, stored["data"]["domains"]):
        raise AlcieError(f"{run} has already learned a domain called '{domain}'")
    parameters, settings = _parameters(stored, Path(data), overrides or {}), _settings(stored)
    old, neighbours = stored_data(run)
    for locator in old["image"][old["image"] != ""]:
        inspect(locator)
    dataset = _extended(stored, old, load_dataset(parameters.data, as_domain=domain))
    scorer = Scorer(
        parameters.metrics, parameters.bertscore, parameters.cache, parameters.device, parameters.clipscore
    )
    scorer.check()
    parent = {key: stored[key] for key in ("model", "strategy", "seed")} | {
        "data": stored["data"]["fingerprint"]
    }
    manifest = new_manifest(settings, dataset, parameters) | {"taught": parent}
    if out.is_dir():  # Before the lock, which would leave its file in someone else's folder.
        _claim(out, manifest)
    with locked(out):
        drop_scratch(out)
        _claim(out, manifest)
        if not is_finished(out):
            if not settings.has_memory:
                log.warning("The strategy '%s' keeps no memory, so nothing is replayed", settings.strategy)
            model = start_run(parameters, settings, dataset)
            refused = () if (out / CHECKPOINT).is_file() else (domain,)
            model.samples.check_letters(refused, "Start a run with that, or leave those captions out")
            model.restore(run, stored)
            manifest |= model.device.describe()
            write_json(out / "manifest.json", manifest)
            model.samples.prepare(texts=False)
            state = read_state(run, old)
            # The last phase that the run has captions the new domain, which gives its scores before learning.
            phases = [Phase((phase["after_domain"],), (domain,)) for phase in state.phases]
            train(
                model, [*phases, Phase((domain,), dataset.domains)], out, parameters.checkpoint_seconds, state
            )
            finish(model, out, manifest, neighbours | model.samples.neighbours((domain,)), out / "held")
        score(out, scorer)
    return _before_and_after(out, dataset.domains)
