"""`alcie learn`: a run learns what is new in a table. torch is imported only once the arguments are checked."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from alcie.base.errors import AlcieError
from alcie.base.files import read_csv
from alcie.base.layout import UNTRAINED
from alcie.base.logs import log_to_stderr
from alcie.base.validation import validate
from alcie.catalogue.captioning import Trained
from alcie.catalogue.new_rows import Growth, read_growth
from alcie.config.loading import load_parameters
from alcie.config.runs import RunSettings
from alcie.config.schema import Parameters
from alcie.methods import method_class
from alcie.metrics.captions import still_found
from alcie.results.folders import is_finished, require_files
from alcie.results.identity import Manifest
from alcie.results.manifests import new_manifest
from alcie.results.trust import trusted_settings
from alcie.results.updates import last_phase, update_names
from alcie.runner.jobs import Job
from alcie.runner.parents import Parent, check_out
from alcie.training.updates import Update

log = logging.getLogger(__name__)
SETTABLE = (
    *(f"training.{key}" for key in ("epochs", "learning_rate", "batch_size")),
    *("memory.capacity", "metrics", "device", "cache", "tracker"),
)
NEAR_FLOOR = 0.2
"""A domain has fallen to its floor if it keeps no more than this share of its lead over the floor."""
_CARRIED = ("lowercase", "split_by", "split_seed", "columns", "reader", "domains", "clusters")
"""Of the run's `data`. Its bounds chose among other rows."""


def _domain(stored: Manifest, name: str) -> str:
    """The name that `--domain` gives, in the run's own spelling if it knows it."""
    if not (name := " ".join(name.split())):
        raise AlcieError("the domain's name is empty")
    if name == UNTRAINED or name in stored.get("updates", ()):
        meaning = "no training" if name == UNTRAINED else "an update"
        raise AlcieError(f"'{name}' stands for {meaning} in a run's files. Name the domain otherwise")
    return next((own for own in stored["data"]["domains"] if own.casefold() == name.casefold()), name)


def _parameters(
    stored: Manifest, settings: RunSettings, file: Path, domain: str | None, overrides: Mapping[str, Any]
) -> Parameters:
    settable = (*SETTABLE, f"models.{stored['model']}.lose_letters")
    if other := [key for key in overrides if not key.startswith("data.") and key not in settable]:
        raise AlcieError(f"'{other[0]}' is the run's own; only data.*, {', '.join(settable)} can be set")
    if moot := overrides.keys() & {"data.path", "data.order", *(["data.domains"] if domain else [])}:
        raise AlcieError(f"'{min(moot)}' cannot be set: --data and --domain say what is learned")
    if "memory.capacity" in overrides and not settings.has_memory:
        raise AlcieError(f"memory.capacity cannot be set: the strategy '{settings.strategy}' keeps no memory")
    data = stored["data"]["settings"]
    values = {
        "models": {stored["model"]: settings.model},
        "data": {key: data[key] for key in _CARRIED if key in data} | {"path": file},
        "training": settings.training,
        # A capacity given as a share of the training data does not grow by itself.
        "memory": dict(settings.memory) | {"capacity": stored["capacity"]},
        **stored["scoring"],
    }
    if "metrics" in overrides:
        values["metrics"] = overrides["metrics"]
    else:
        values["metrics"] = still_found(values["metrics"])
    return load_parameters(validate(Parameters, values), overrides)


def _updates(growth: Growth, stored: Manifest, settings: RunSettings) -> tuple[Update, ...]:
    """One update, or one a domain if the method keeps domains apart."""
    parts, domains = [growth.updated], growth.dataset.table["domain"].to_numpy()[growth.updated]
    if settings.method != "replay" and method_class(settings).keeps_domains_apart:
        parts = [growth.updated[domains == domain] for domain in growth.dataset.domains]
    return tuple(map(Update, update_names(stored), filter(len, parts)))


def _plan(
    run: str | Path,
    file: Path,
    domain: str | None,
    out: Path | None,
    overrides: Mapping[str, Any],
    trust_code: bool,
) -> tuple[Job, Parent, Growth]:
    log_to_stderr()
    trained = Trained(
        run, {key: overrides[key] for key in overrides.keys() & {"device", "cache"}}, trust_code
    )
    stored = trained.manifest
    inherited = [
        part for part, key in (("metrics", "metrics"), ("reader", "data.reader")) if key not in overrides
    ]
    settings = trusted_settings(trained.folder, stored, trust_code, ["selection", *inherited])
    domain = None if domain is None else _domain(stored, domain)
    if out:
        check_out(out)
    require_files(trained.folder, "held.csv", "captions.csv", "buffer.csv", "phases.csv")
    parameters = _parameters(stored, settings, file, domain, overrides)
    model = settings.model.model_copy(
        update={"lose_letters": parameters.models.chosen()[stored["model"]].lose_letters}
    )
    settings = replace(settings, model=model, training=parameters.training, memory=parameters.memory)
    growth = read_growth(trained, parameters.data, domain, overrides)
    parent = Parent(trained.folder, stored, _updates(growth, stored, settings))
    manifest = new_manifest(settings, growth.dataset, parameters) | parent.lineage(growth.dataset)
    if out:
        check_out(out, manifest)  # Before the lock, which would leave its file in someone else's folder.
        parameters = parameters.model_copy(update={"out": out})
    return Job(parameters, growth.dataset, settings, manifest, parent=parent), parent, growth


def _before_and_after(out: Path, phases: tuple[str, str]) -> pd.DataFrame:
    scores = read_csv(out / "scores.csv").query("split == 'test'").rename(columns={"test_domain": "domain"})
    before, after = (
        scores[scores["after_domain"] == name].set_index(["metric", "domain"])["score"] for name in phases
    )
    return pd.DataFrame({"before": before.reindex(after.index), "after": after}).reset_index()


def losses(scores: pd.DataFrame, controls: pd.DataFrame, known: list[str]) -> list[str]:
    """A sentence for each of the `known` domains that has fallen to its floor: what other domains' captions score."""
    floors = controls.query("split == 'test' and control == 'wrong_domain'").set_index(
        ["metric", "test_domain"]
    )
    table = scores[scores["domain"].isin(known)].join(
        floors["score"].rename("floor"), on=["metric", "domain"]
    )
    leading = table["metric"].isin(["rouge_l", "cider"])
    table = table[leading] if leading.any() else table
    lead = table["before"] - table["floor"].fillna(0)
    fallen = table[(lead > 0) & (table["before"] - table["after"] >= (1 - NEAR_FLOOR) * lead)].fillna(0)
    return [
        f"'{domain}' has fallen to its floor ("
        + "; ".join(
            f"{row.metric} {row.before:.2f} to {row.after:.2f}, floor {row.floor:.2f}"
            for row in rows.itertuples()
        )
        + ")"
        for domain, rows in fallen.groupby("domain", sort=False)
    ]


def learn(
    run: str | Path,
    data: str | Path,
    domain: str | None = None,
    out: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    *,
    trust_code: bool = False,
) -> pd.DataFrame:
    """Have the run in the folder `run` learn what is new in the table `data`, and make `out` the new run's folder.

    With `domain`, new or known, every row belongs to it. Without, each row's category decides.
    Returns each domain's test scores before and after. `overrides` may set `data.*` keys, `training.epochs`,
    `training.learning_rate`, `training.batch_size`, `memory.capacity`, `metrics`, `device`, `cache` and `tracker`.
    Code that the run names is run only with `trust_code`.
    """
    if out is None:
        raise AlcieError("Name the new run's folder with --out. The old run is only read")
    job, parent, growth = _plan(run, Path(data), domain, out := Path(out), overrides or {}, trust_code)
    job.scorer.check()
    if not is_finished(out):
        log.info("%s", growth.describe())
        if not job.settings.has_memory:
            log.warning("The strategy '%s' keeps no memory, so nothing is replayed", job.settings.strategy)
    job.carry_out()
    scores = _before_and_after(out, (last_phase(parent.manifest), last_phase(job.manifest)))
    if fallen := losses(scores, read_csv(out / "controls.csv"), parent.domains):
        settings, trained = job.settings, not job.settings.model.fitted
        seldom = not settings.has_memory or settings.replay.every > 1
        remedies = {
            "fewer training.epochs": trained and settings.training.epochs > 1,
            "a lower training.learning_rate": trained,
            "a larger memory.capacity": job.manifest["capacity"],
            "a run with the strategy steady_replay": trained and seldom,
            "checking the new captions": not trained,
        }
        advice = ", or ".join(remedy for remedy, fits in remedies.items() if fits)
        log.warning("%s. %s is as it was. Try %s", ". ".join(fallen), parent.folder, advice)
    return scores


def preview(
    run: str | Path,
    data: str | Path,
    domain: str | None,
    out: Path | None,
    overrides: Mapping[str, Any],
    *,
    trust_code: bool = False,
) -> str:
    """The text of `alcie learn --dry-run`. Nothing is written, not even to the cache."""
    from alcie.runner.estimate import learning_costs

    job, parent, growth = _plan(run, Path(data), domain, out, overrides, trust_code)
    if out and is_finished(out):
        return f"{out} has learned this already."
    model = replace(job, parameters=job.parameters.model_copy(update={"cache": None})).start()
    costs = learning_costs(
        model, job.parameters, parent.lessons(job.dataset), len(parent.domains), growth.known
    )
    return "\n".join([growth.describe(), *costs])
