"""Teaching a finished run what is new in a table. torch is imported only once the arguments have been checked."""

import logging
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from alcie.base.errors import AlcieError
from alcie.base.files import drop_scratch, read_csv, write_json
from alcie.base.logs import log_to_stderr
from alcie.catalogue.teaching import Teaching, plan_teaching
from alcie.metrics.captions import Scorer
from alcie.results.folders import (
    CHECKPOINT,
    UNTRAINED,
    finished_manifest,
    is_finished,
    locked,
    only_run,
    read_manifest,
    require_files,
)
from alcie.results.held import stored_data
from alcie.results.manifests import Manifest, difference, refuse
from alcie.results.run_files import read_state
from alcie.results.updates import last_phase
from alcie.runner.estimate import preview_teaching
from alcie.runner.jobs import score

if TYPE_CHECKING:
    from alcie.catalogue.taught import Taught

log = logging.getLogger(__name__)
NEAR_FLOOR = 0.2
"""A domain has fallen to its floor if it keeps no more than this share of its lead over the floor."""


def _check_out(out: Path, manifest: Manifest | None = None) -> None:
    """`out` must be new, empty, or this same command's run, cut short or finished."""
    if out.resolve().parent.name == "runs" and (out.resolve().parents[1] / "study.json").is_file():
        raise AlcieError(
            f"{out} is among a study's runs, which all share their data. Name a folder outside it"
        )
    stored = read_manifest(out / "manifest.json")
    if not stored and (out.is_file() or any(out.glob("[!.]*"))):
        raise AlcieError(f"{out} is not empty. Name a new folder")
    if stored and (stored["finished"] or (out / CHECKPOINT).is_file()):
        if "taught" not in stored or (manifest and stored["taught"] != manifest["taught"]):
            raise AlcieError(f"{out} holds another run. Name a new folder")
        if manifest and (change := difference(stored, manifest)):
            raise refuse(out, change)


def _plan(
    run: str | Path,
    data: str | Path,
    domain: str | None,
    out: Path | None,
    overrides: Mapping[str, Any] | None,
) -> Teaching:
    log_to_stderr()
    stored, domain = finished_manifest(run := only_run(Path(run))), domain and " ".join(domain.split())
    if domain == "":
        raise AlcieError("the domain's name is empty")
    if domain == UNTRAINED or domain in stored.get("updates", ()):
        meaning = "no training" if domain == UNTRAINED else "an update"
        raise AlcieError(f"'{domain}' stands for {meaning} in a run's files. Name the domain otherwise")
    if out:
        _check_out(out)
    require_files(run, "held.csv", "model.safetensors", "captions.csv", "buffer.csv", "phases.csv")
    return plan_teaching(run, stored, Path(data), domain, overrides or {})


def _start(teaching: Teaching, cache: Path | None) -> "Taught":
    from alcie.catalogue.taught import Staged, Taught
    from alcie.models.devices import choose_device

    staged = Staged.of(teaching.dataset, teaching.updates, len(teaching.stored["data"]["domains"]))
    device = choose_device(teaching.parameters.device, teaching.settings.training.precision)
    model = Taught(teaching.settings, staged, device, cache, teaching.parameters.bertscore)
    model.restore(teaching.run, teaching.stored)
    return model


def _teach(teaching: Teaching, out: Path, manifest: Manifest, until_scored: ExitStack) -> None:
    from alcie.runner.finishing import finish
    from alcie.training.loop import Phase, train
    from alcie.training.tracking import Tracker

    log.info("%s", teaching.describe())
    if not teaching.settings.has_memory:
        log.warning("The strategy '%s' keeps no memory, so nothing is replayed", teaching.settings.strategy)
    model, dataset = _start(teaching, teaching.parameters.cache), teaching.dataset
    refused = () if (out / CHECKPOINT).is_file() else (*teaching.updates, *teaching.new_domains)
    model.samples.check_letters(refused, "Start a run with that, or leave those captions out")
    manifest = manifest | model.device.describe()
    write_json(out / "manifest.json", manifest)
    model.samples.prepare(texts=False)
    (old, neighbours), known = stored_data(teaching.run), len(teaching.stored["data"]["domains"])
    state = read_state(teaching.run, old)
    # The last phase that the run has captions the new held-out images, which gives their scores before learning.
    phases = [Phase((phase["after_domain"],), dataset.domains) for phase in state.phases]
    phases += [Phase((name,), dataset.domains[:known]) for name in teaching.updates]
    phases += [
        Phase((name,), dataset.domains[: known + at]) for at, name in enumerate(teaching.new_domains, 1)
    ]
    tracker = until_scored.enter_context(Tracker(teaching.parameters.tracker, out, out))
    tracker.follow(model, state)
    train(model, phases, out, teaching.parameters.checkpoint_seconds, state)
    model.dataset = model.samples.dataset = dataset  # type: ignore[assignment]
    grown = tuple(dataset.table["domain"][teaching.known :].unique())
    finish(model, out, manifest, model.samples.neighbours(grown) | neighbours, out / "held")
    tracker.let_go()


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
) -> pd.DataFrame:
    """Teach the run in the folder `run` what is new in the table `data`, and make `out` the new run's folder.

    With `domain`, new or known, every row belongs to it. Without, each row's category decides.
    Returns each domain's test scores before and after. `overrides` may set `data.*` keys, `training.epochs`,
    `training.learning_rate`, `training.batch_size`, `memory.capacity`, `metrics`, `device`, `cache` and `tracker`.
    """
    if out is None:
        raise AlcieError("Name the new run's folder with --out. The old run is only read")
    teaching = _plan(run, data, domain, out := Path(out), overrides)
    given = teaching.parameters
    scorer = Scorer(given.metrics, given.bertscore, given.cache, given.device, given.clipscore)
    scorer.check()
    manifest = teaching.manifest()
    _check_out(out, manifest)  # Before the lock, which would leave its file in someone else's folder.
    with locked(out), ExitStack() as until_scored:
        drop_scratch(out)
        _check_out(out, manifest)
        if not is_finished(out):
            _teach(teaching, out, manifest, until_scored)
        log.info("%s: scoring", out.name)
        score(out, scorer)
    scores = _before_and_after(out, (last_phase(teaching.stored), last_phase(manifest)))
    if fallen := losses(scores, read_csv(out / "controls.csv"), teaching.stored["data"]["domains"]):
        remedy = "fewer training.epochs, or a run with the strategy steady_replay or a larger memory.capacity"
        log.warning("%s. %s is as it was. Try %s", ". ".join(fallen), teaching.run, remedy)
    return scores


def preview(
    run: str | Path, data: str | Path, domain: str | None, out: Path | None, overrides: Mapping[str, Any]
) -> str:
    """The text of `alcie learn --dry-run`. No run is written."""
    teaching = _plan(run, data, domain, out, overrides)
    if out:
        _check_out(out, teaching.manifest())
        if is_finished(out):
            return f"{out} has learned this already."
    return "\n".join([teaching.describe(), *preview_teaching(teaching, _start(teaching, None))])
