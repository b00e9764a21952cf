"""A job: one run of a study, taken from wherever it stands to its scores, in whichever process."""

import logging
import shutil
import traceback
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from alcie.base.errors import Damaged, explain
from alcie.base.files import drop_scratch, read_json, write_json, write_text
from alcie.config.metrics import BertScore, ClipScore
from alcie.config.runs import RunSettings
from alcie.config.schema import Parameters
from alcie.data import Dataset
from alcie.metrics.captions import Found, Scorer, find_metric
from alcie.metrics.scoring import score_run
from alcie.results.damage import check_scores, record_scores
from alcie.results.folders import (
    CHECKPOINT,
    collect_scores,
    damage,
    empty,
    finished_manifest,
    is_finished,
    locked,
    read_manifest,
    shown_name,
)
from alcie.results.held import link, stored_data
from alcie.results.manifests import Manifest, decodes_anew, difference, first_phase_name, refuse_mixing
from alcie.runner.anew import caption_anew

if TYPE_CHECKING:
    from alcie.training.run import Run

log = logging.getLogger(__name__)
FIRST_PHASES = ".first_phases"


@lru_cache(maxsize=1)
def shared_scorer(
    metrics: tuple[Found, ...], bertscore: BertScore, cache: Path | None, device: str, clipscore: ClipScore
) -> Scorer:
    """One scorer for all of a process's runs, since they share most of their sentences."""
    return Scorer(metrics, bertscore, cache, device, clipscore)


def score(folder: Path, scorer: Scorer) -> None:
    """Score a finished run from its own files. Scores that were cut short are made again."""
    manifest = finished_manifest(folder)
    try:
        check_scores(folder, manifest)
    except Damaged as error:
        log.warning("%s is cut short, so the run is scored again", error.args[0])
        (folder / "scoring.json").unlink()
    score_run(folder, *stored_data(folder), scorer)
    record_scores(folder, manifest)
    seconds = {"metrics": read_json(folder / "scoring.json")["seconds"]}
    write_json(folder / "timings.json", read_json(folder / "timings.json") | seconds)


def start_run(parameters: Parameters, settings: RunSettings, dataset: Dataset) -> "Run":
    """A run's model on its device, before any training."""
    from alcie.models.devices import choose_device
    from alcie.training.run import Run

    device = choose_device(parameters.device, settings.training.precision)
    return Run(settings, dataset, device, parameters.cache, parameters.bertscore, parameters.clipscore)


@dataclass(frozen=True)
class Job:
    """A run with all that it needs."""

    parameters: Parameters
    dataset: Dataset
    settings: RunSettings
    manifest: Manifest
    embeds: bool
    """Whether its selection reads embeddings."""
    siblings: tuple[str, ...]
    """The study's other runs with the same first phase."""
    duplicates: tuple["Job", ...] = ()
    """The same run in other sweeps, which take this one's files when it is done."""
    metrics: tuple[Found, ...] = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "metrics", tuple(map(find_metric, self.parameters.metrics)))

    @property
    def folder(self) -> Path:
        """The run's folder."""
        return self.parameters.out / "runs" / self.settings.name

    @property
    def first_phase(self) -> Path:
        """Equal for a run and its siblings: their first phase's folder, less the digest that ends its name."""
        return self.parameters.out / FIRST_PHASES / f"{self.settings.model_name}-{self.settings.seed}"

    def stored_first_phases(self) -> list[Path]:
        """Those folders, as far as they exist."""
        return sorted(self.first_phase.parent.glob(f"{self.first_phase.name}-*"))

    @property
    def scorer(self) -> Scorer:
        """What scores it."""
        given = self.parameters
        return shared_scorer(self.metrics, given.bertscore, given.cache, given.device, given.clipscore)

    @property
    def decodes_anew(self) -> bool:
        """Whether it is finished, but under another decoding."""
        return decodes_anew(self.folder, self.manifest)

    def start(self) -> "Run":
        """Load the model."""
        return start_run(self.parameters, self.settings, self.dataset)

    def __call__(self, source: Path | None = None) -> str | None:
        """Carry the job out. Returns what went wrong, which is also left in the run's `error.txt`."""
        try:
            with locked(self.folder), ExitStack() as until_scored:
                if source:
                    self.take(source)
                (self.folder / "error.txt").unlink(missing_ok=True)
                drop_scratch(self.folder)
                if is_finished(self.folder):  # Perhaps by another command, since this job was planned.
                    refuse_mixing(self.parameters.out, [self.manifest])
                    if self.decodes_anew:
                        caption_anew(self.folder, self.manifest, self.start)
                else:
                    self._train(until_scored)
                (self.folder / CHECKPOINT).unlink(missing_ok=True)
                score(self.folder, self.scorer)
            collect_scores(self.parameters.out)
        except Exception as error:
            message = explain(error) or f"{error!r} (see {self.folder / 'error.txt'})"
            self.fail(f"{message}\n\n{traceback.format_exc()}")
            return message
        log.info("%s: finished and scored", shown_name(self.folder))
        failures = [f"{twin.folder}: {failure}" for twin in self.duplicates if (failure := twin(self.folder))]
        return "; ".join(failures) or None

    def is_like(self, manifest: Manifest) -> bool:
        """Whether a manifest is that of this very run, in whichever study."""
        named = all(manifest.get(key) == self.manifest[key] for key in ("model", "strategy", "seed"))
        return named and not difference(manifest, self.manifest)

    def take(self, source: Path) -> None:
        """Take the files of `source`, if it holds this run finished. The caller holds this run's lock."""
        stored = read_manifest(source / "manifest.json")
        if (
            stored.get("finished")
            and self.is_like(stored)
            and not (is_finished(self.folder) or damage(source))
        ):
            empty(self.folder)
            skipped = shutil.ignore_patterns(".*", "manifest.json")
            shutil.copytree(source, self.folder, ignore=skipped, copy_function=link, dirs_exist_ok=True)
            write_json(self.folder / "manifest.json", stored)

    def fail(self, report: str) -> None:
        """Leave word for `alcie status`, if the disk takes it."""
        with suppress(OSError):
            write_text(self.folder / "error.txt", report)

    def train_first_phase(self) -> None:
        """Only the phase that it shares with its siblings, so that none of them holds a device while it waits."""
        from alcie.training.loop import first_phase, phases_of

        with locked(self.folder):
            run = self.start()
            run.samples.prepare(self.embeds)
            path = self._first_checkpoint(self.manifest | run.device.describe())
            first_phase(run, phases_of(run), path, self.folder, self.parameters.checkpoint_seconds)

    @property
    def needs_first_phase(self) -> bool:
        """Whether it would begin with a first phase that others need too."""
        begun = is_finished(self.folder) or (self.folder / CHECKPOINT).is_file()
        return not begun and self.settings.shares_first_phase and self._siblings_left()

    def _first_checkpoint(self, manifest: Manifest) -> Path:
        return self.parameters.out / FIRST_PHASES / first_phase_name(manifest) / CHECKPOINT

    def _train(self, until_scored: ExitStack) -> None:
        from alcie.runner.finishing import finish
        from alcie.training.loop import first_phase, phases_of, train
        from alcie.training.tracking import Tracker

        run, folder, out = self.start(), self.folder, self.parameters.out
        manifest, fresh = self.manifest | run.device.describe(), not (folder / CHECKPOINT).is_file()
        if fresh:
            run.general.check()
        run.samples.check_letters(() if self._model_has_begun() else run.domains)
        log.info(
            "%s: training on %s, %s thread(s)", shown_name(folder), manifest["device"], manifest["threads"]
        )
        with locked(out):  # Another command may have started a run since this one was planned.
            if fresh:
                (folder / "manifest.json").unlink(missing_ok=True)
            refuse_mixing(out, [manifest])
            write_json(folder / "manifest.json", manifest)
        run.samples.prepare(self.embeds)
        neighbours = run.samples.neighbours(run.domains)
        phases, every = phases_of(run), self.parameters.checkpoint_seconds
        first = self._first_checkpoint(manifest)
        shares = fresh and self.settings.shares_first_phase and (first.is_file() or self._siblings_left())
        tracker = until_scored.enter_context(Tracker(self.parameters.tracker, out, folder))
        tracker.follow(run)
        if state := first_phase(run, phases, first, folder, every) if shares else None:
            tracker.catch_up()
        train(run, phases, folder, every, state)
        finish(run, folder, manifest, neighbours, out / "data" / "held")
        tracker.let_go()
        if not self._siblings_left():
            shutil.rmtree(first.parent, ignore_errors=True)

    def _model_has_begun(self) -> bool:
        """Whether the study holds work of this model already, so that it must go on as it began."""
        out, label = self.parameters.out, self.settings.model_name
        folders = [*out.glob(f"runs/{label}-*"), *out.glob(f"{FIRST_PHASES}/{label}-*")]
        return any(
            (folder / name).is_file() for folder in folders for name in (CHECKPOINT, "model.safetensors")
        )

    def _siblings_left(self) -> bool:
        return not all(is_finished(self.folder.with_name(name)) for name in self.siblings)
