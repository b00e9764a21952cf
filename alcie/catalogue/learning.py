"""`alcie learn`: a run learns what is new in a table. torch is imported only once the arguments are checked."""

import hashlib
import json
import logging
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from alcie.base.errors import AlcieError
from alcie.base.files import read_csv
from alcie.base.layout import UNTRAINED, locked
from alcie.base.logs import log_to_stderr, warning_once
from alcie.base.validation import validate
from alcie.catalogue.captioning import CARRIED, Trained
from alcie.catalogue.new_rows import Growth, read_growth
from alcie.catalogue.weighing import Change, losses, validation_change
from alcie.config.loading import load_parameters
from alcie.config.runs import RunSettings, stored_settings
from alcie.config.schema import Parameters
from alcie.methods import method_class
from alcie.metrics.captions import still_found
from alcie.results.folders import is_finished, read_manifest, require_files
from alcie.results.held import keeps_images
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


class Lesson(NamedTuple):
    """Each domain's test scores before and after, and what a person must know of them."""

    scores: pd.DataFrame
    notes: list[str]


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
        "data": {key: data[key] for key in CARRIED if key in data} | {"path": file},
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


@dataclass(frozen=True)
class _Plan:
    """What `learn` was asked for, and what it found in the table."""

    trained: Trained
    settings: RunSettings
    file: Path
    domain: str | None
    out: Path | None
    overrides: Mapping[str, Any]
    growth: Growth

    def job(self, record: Manifest) -> tuple[Job, Parent]:
        """The job that writes `out`, with `record` in its manifest."""
        stored, growth, settings = self.trained.manifest, self.growth, self.settings
        parameters = _parameters(stored, settings, self.file, self.domain, self.overrides)
        parent = Parent(self.trained.folder, stored, _updates(growth, stored, settings), growth.approved)
        # An update is judged on the validation images. One that an earlier release began goes on as it began.
        validation = settings.evaluation.validation or bool(parent.updates)
        if self.out and (begun := read_manifest(self.out / "manifest.json")):
            validation &= stored_settings(begun).evaluation.validation
        letters = parameters.models.chosen()[stored["model"]].lose_letters
        settings = replace(
            settings,
            model=settings.model.model_copy(update={"lose_letters": letters}),
            training=parameters.training,
            memory=parameters.memory,
            labelling=None,  # A run holds only the captions that it has bought.
            evaluation=settings.evaluation.model_copy(update={"validation": validation}),
        )
        manifest = (
            new_manifest(settings, growth.dataset, parameters) | parent.lineage(growth.dataset) | record
        )
        own = {"out": self.out or parameters.out, "keep_images": keeps_images(parent.folder)}
        parameters = parameters.model_copy(update=own)
        return Job(parameters, growth.dataset, settings, manifest, parent=parent), parent

    def without_update(self) -> "_Plan":
        """Where nothing is left to train, the settings that failed are not passed on."""
        growth, overrides = self.growth.without_update(), self.overrides
        if len(growth.dataset.table) == growth.known:
            overrides = {
                key: own for key, own in overrides.items() if not key.startswith(("training.", "memory."))
            }
        return replace(self, growth=growth, overrides=overrides)


@warning_once()
def _plan(
    run: str | Path,
    file: Path,
    domain: str | None,
    out: Path | None,
    overrides: Mapping[str, Any],
    trust_code: bool,
) -> _Plan:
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
    data = _parameters(stored, settings, file, domain, overrides).data
    return _Plan(
        trained, settings, file, domain, out, overrides, read_growth(trained, data, domain, overrides)
    )


def _attempt(plan: _Plan) -> str:
    """Equal for every repeat of one command."""
    training = {
        key: str(own) for key, own in plan.overrides.items() if key.startswith(("training.", "memory."))
    }
    return hashlib.sha256(
        json.dumps([plan.growth.dataset.fingerprint, training], sort_keys=True).encode()
    ).hexdigest()[:16]


def _objection(plan: _Plan, change: Change) -> str:
    """Why the update is not kept, if it is not.

    With nothing to replay, training on corrections wears away the rest, so there they must prove a gain.
    """
    growth = plan.growth
    corrections = growth.dataset.table["digest"].iloc[growth.updated].isin(growth.approved["digest"])
    if change.high < 0:
        return f"The update lowered the {change}"
    if not plan.settings.has_memory and corrections.mean() > 0.5 and not change.low > 0:
        return f"This run has nothing to replay, and the corrections showed no gain: they took the {change}"
    return ""


def _discard(out: Path) -> None:
    with locked(out):
        (out / "manifest.json").unlink()  # First, so that no half of a run looks finished.
        for path in list(out.glob("[!.]*")):
            shutil.rmtree(path) if path.is_dir() else path.unlink()


def _carry_out(plan: _Plan, out: Path, record: Manifest) -> tuple[Job, Parent]:
    job, parent = plan.job(record)
    check_out(out, job.manifest)  # Before the lock, which would leave its file in someone else's folder.
    job.scorer.check()
    if not is_finished(out):
        log.info("%s", plan.growth.describe())
        if not job.settings.has_memory and parent.lessons(job.dataset):
            log.warning("The strategy '%s' keeps no memory, so nothing is replayed", job.settings.strategy)
    job.carry_out()
    return job, parent


def _declined(plan: _Plan, out: Path) -> Manifest:
    """The record of why `out` has not taken this very update, if that was decided before."""
    record = read_manifest(out / "manifest.json").get("declined", {})
    return record if record.get("attempt") == _attempt(plan) else {}


def _learned(plan: _Plan, out: Path, even_if_worse: bool) -> tuple[Job, Parent, list[str]]:
    """Make `out`, with the update or else without. Only a run that began on trial is ever taken back."""
    if even_if_worse or not (declined := _declined(plan, out)):
        on_trial = {"on_trial": True} if len(plan.growth.updated) and not even_if_worse else {}
        job, parent = _carry_out(plan, out, on_trial)
        phases = (last_phase(parent.manifest), parent.updates[-1].name) if parent.updates else None
        if not (change := phases and validation_change(out, phases, parent.domains)):
            return job, parent, []
        manifest = read_manifest(out / "manifest.json")
        if not (why := on_trial and "on_trial" in manifest and _objection(plan, change)):
            note = f"The update took the {change}."
            log.log(logging.WARNING if round(change.mean, 3) < 0 else logging.INFO, "%s", note)
            return job, parent, [note]
        declined = {"attempt": _attempt(plan), "why": why}
        _discard(out)
    job, parent = _carry_out(plan.without_update(), out, {"declined": declined})
    new = " and the new domains" if parent.added(job.dataset) else ""
    note = (
        f"{declined['why']}. So {out} keeps the old model, with the approved captions{new}. "
        "To take the update all the same, give the table to `alcie learn --even-if-worse`."
    )
    log.warning("%s", note)
    return job, parent, [note]


def _before_and_after(out: Path, phases: tuple[str, str]) -> pd.DataFrame:
    scores = read_csv(out / "scores.csv").query("split == 'test'").rename(columns={"test_domain": "domain"})
    before, after = (
        scores[scores["after_domain"] == name].set_index(["metric", "domain"])["score"] for name in phases
    )
    return pd.DataFrame({"before": before.reindex(after.index), "after": after}).reset_index()


def _remedies(job: Job) -> str:
    settings, trained = job.settings, not job.settings.model.fitted
    seldom = not settings.has_memory or settings.replay.every > 1
    remedies = {
        "fewer training.epochs": trained and settings.training.epochs > 1,
        "a lower training.learning_rate": trained,
        "a larger memory.capacity": job.manifest["capacity"],
        "a run with the strategy steady_replay": trained and seldom,
        "checking the new captions": not trained,
    }
    return ", or ".join(remedy for remedy, fits in remedies.items() if fits)


def teach(
    run: str | Path,
    data: str | Path | pd.DataFrame,
    domain: str | None = None,
    out: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    *,
    trust_code: bool = False,
    even_if_worse: bool = False,
) -> Lesson:
    """As `learn`, with what it has to say."""
    if out is None:
        raise AlcieError("Name the new run's folder with --out. The old run is only read")
    log_to_stderr()
    file = Parameters.file_of(data, overrides or {})
    plan = _plan(run, file, domain, out := Path(out), overrides or {}, trust_code)
    job, parent, notes = _learned(plan, out, even_if_worse)
    phases = last_phase(parent.manifest), last_phase(job.manifest)
    scores = _before_and_after(out, phases)
    fallen = losses(scores, read_csv(out / "controls.csv"), parent.domains)
    change = validation_change(out, phases, parent.domains) if parent.added(job.dataset) else None
    if change and change.high < 0:
        fallen.append(f"On the earlier domains, learning lowered the {change}")
    if fallen:
        notes.append(f"{'. '.join(fallen)}. {parent.folder} is as it was. Try {_remedies(job)}.")
        log.warning("%s", notes[-1])
    return Lesson(scores, notes)


def learn(
    run: str | Path,
    data: str | Path | pd.DataFrame,
    domain: str | None = None,
    out: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    *,
    trust_code: bool = False,
    even_if_worse: bool = False,
) -> pd.DataFrame:
    """Have the run in the folder `run` learn what is new in the table `data`, and make `out` the new run's folder.

    `data` is a path, a DataFrame or a Hugging Face Dataset.
    With `domain`, new or known, every row belongs to it. Without, each row's category decides.
    Returns each domain's test scores before and after. `overrides` may set `data.*` keys, `training.epochs`,
    `training.learning_rate`, `training.batch_size`, `memory.capacity`, `metrics`, `device`, `cache` and `tracker`.
    An update that lowers the validation score beyond noise is kept only with `even_if_worse`. Approved captions
    always are. Code that the run names is run only with `trust_code`.
    """
    return teach(run, data, domain, out, overrides, trust_code=trust_code, even_if_worse=even_if_worse).scores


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

    plan = _plan(run, Path(data), domain, out, overrides, trust_code)
    plan = plan.without_update() if out and _declined(plan, out) else plan
    job, parent = plan.job({})
    if out:
        check_out(out, job.manifest)
        if is_finished(out):
            return f"{out} has learned this already."
    if not (lessons := parent.lessons(job.dataset)):
        return f"{plan.growth.describe()}\nNothing needs training."
    model = replace(job, parameters=job.parameters.model_copy(update={"cache": None})).start()
    costs = learning_costs(model, job.parameters, lessons, len(parent.domains), plan.growth.known)
    return "\n".join([plan.growth.describe(), *costs])
