"""A job: one run, taken from wherever it stands to its scores. Nothing else writes a run's folder."""

import logging
import shutil
import traceback
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from alcie.base.errors import Damaged, explain
from alcie.base.files import drop_scratch, read_csv, read_json, write_csv, write_json, write_text
from alcie.base.layout import CHECKPOINT, FIRST_PHASES, RUN, UNLABELLED, locked, shown_name
from alcie.config.metrics import BertScore, ClipScore
from alcie.config.orders import replicate_name
from alcie.config.runs import RunSettings
from alcie.config.schema import Parameters
from alcie.data import Dataset
from alcie.data.paths import image_root
from alcie.methods import build_method, shares_first_phase
from alcie.metrics.captions import Found, Scorer, find_metric
from alcie.metrics.scoring import score_run
from alcie.models.hub import locate
from alcie.results import run_files
from alcie.results.damage import check_scores, record_scores
from alcie.results.folders import collect_scores, damage, empty, finished_manifest, is_finished, read_manifest
from alcie.results.held import link, store_data, stored_data
from alcie.results.identity import Manifest, decoding_of, difference, first_phase_name
from alcie.results.manifests import decodes_anew, refuse_mixing
from alcie.results.updates import last_phase
from alcie.runner.parents import Parent, check_out

if TYPE_CHECKING:
    from alcie.training.run import Run

log = logging.getLogger(__name__)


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
    scoring = parameters.bertscore, parameters.clipscore
    return Run(settings, dataset, device, parameters.cache, *scoring, build_method=build_method)


@dataclass(frozen=True)
class Job:
    """A run with all that it needs."""

    parameters: Parameters
    dataset: Dataset
    settings: RunSettings
    manifest: Manifest
    embeds: bool = False
    """Whether its selection reads embeddings."""
    siblings: tuple[str, ...] = ()
    """The study's other runs with the same first phase."""
    begun: bool = False
    """Whether its model had work in the study when it was planned, and so goes on with the captions it had."""
    duplicates: tuple["Job", ...] = ()
    """The same run in other sweeps, which take this one's files when it is done."""
    parent: Parent | None = None
    """The finished run that it goes on from. Such a run is in no study, and `parameters.out` is its folder."""
    metrics: tuple[Found, ...] = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "metrics", tuple(map(find_metric, self.parameters.metrics)))

    @property
    def folder(self) -> Path:
        """The run's folder."""
        return self.parameters.out if self.parent else self.parameters.out / "runs" / self.settings.name

    @property
    def first_phase(self) -> Path:
        """Equal for a run and its siblings: their first phase's folder, less the digest that ends its name."""
        own = self.settings
        return self.parameters.out / FIRST_PHASES / f"{own.model_name}-{replicate_name(own.seed, own.order)}"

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

    def fetch(self) -> None:
        """Download its pretrained parts and what its metrics need, since a worker may have no network."""
        for name, weights in [*self.settings.model.downloads(), *self.settings.embedder.downloads()]:
            locate(name, weights)
        self.scorer.check()

    def start(self) -> "Run":
        """Load the model, with what it inherits."""
        run = start_run(self.parameters, self.settings, self.dataset)
        if self.parent:
            self.parent.hand_over(run)
        return run

    def carry_out(self, source: Path | None = None) -> None:
        """Do whatever is left, or take it from the finished run in `source`."""
        with locked(self.folder), ExitStack() as until_scored:
            if source:
                self.take(source)
            (self.folder / "error.txt").unlink(missing_ok=True)
            drop_scratch(self.folder)
            if not is_finished(self.folder):
                self._train(until_scored)
            else:  # Perhaps by another command, since this job was planned.
                self._refuse_others(self.manifest)
                if self.decodes_anew:
                    self._caption_anew()
            (self.folder / CHECKPOINT).unlink(missing_ok=True)
            score(self.folder, self.scorer)
        if not self.parent:
            collect_scores(self.parameters.out)

    def __call__(self, source: Path | None = None) -> str | None:
        """`carry_out` for a launcher. Returns what went wrong, which is also left in the run's `error.txt`."""
        try:
            self.carry_out(source)
        except Exception as error:
            message = explain(error) or f"{error!r} (see {self.folder / 'error.txt'})"
            self.fail(f"{message}\n\n{traceback.format_exc()}")
            return message
        log.info("%s: finished and scored", shown_name(self.folder))
        failures = [f"{twin.folder}: {failure}" for twin in self.duplicates if (failure := twin(self.folder))]
        return "; ".join(failures) or None

    def is_like(self, manifest: Manifest) -> bool:
        """Whether a manifest is that of this very run, in whichever study."""
        named = all(manifest.get(key) == self.manifest[key] for key in RUN)
        ordered = named and manifest["data"]["domains"] == self.manifest["data"]["domains"]
        return ordered and not difference(manifest, self.manifest)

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
            self._check(run)
            run.samples.prepare(self.embeds)
            path = self._first_checkpoint(self.manifest | run.device.describe())
            first_phase(run, phases_of(run), path, self.folder, self.parameters.checkpoint_seconds)

    @property
    def needs_first_phase(self) -> bool:
        """Whether it would begin with a first phase that others need too."""
        begun = is_finished(self.folder) or (self.folder / CHECKPOINT).is_file()
        return not begun and shares_first_phase(self.settings) and self._siblings_left()

    def _first_checkpoint(self, manifest: Manifest) -> Path:
        return self.parameters.out / FIRST_PHASES / first_phase_name(manifest) / CHECKPOINT

    def _refuse_others(self, manifest: Manifest) -> None:
        if self.parent:
            check_out(self.folder, manifest)
        else:
            refuse_mixing(self.parameters.out, [manifest])

    def _check(self, run: "Run") -> None:
        """Refuse what would spoil training. Work that has begun goes on as it began."""
        fresh, nothing = not (self.folder / CHECKPOINT).is_file(), np.array([], int)
        if self.parent:
            rows = np.concatenate([nothing, *self.parent.lessons(self.dataset)]) if fresh else nothing
            key = f"models.{self.settings.model_name}.lose_letters"
            return run.samples.check_captions(
                rows, f"Start a run with that, leave those captions out, or set {key}=true"
            )
        if fresh:
            run.general.check()
        return run.samples.check_captions(nothing if self.begun else run.samples.rows(run.domains, "train"))

    def _open_folder(self, manifest: Manifest) -> None:
        """Another command may have started a run since this one was planned."""
        folder, data = self.folder, self.parameters.data
        with nullcontext() if self.parent else locked(self.parameters.out):
            if not (self.parent or (folder / CHECKPOINT).is_file()):
                (folder / "manifest.json").unlink(missing_ok=True)
            self._refuse_others(manifest)
            write_json(folder / "manifest.json", manifest)
        if data.image_root and data.path:
            source = data.path.expanduser()
            run_files.write_image_root(folder, image_root(data, source if source.is_dir() else source.parent))
        elif self.parent and (root := run_files.read_image_root(self.parent.folder)):
            run_files.write_image_root(folder, root)

    def _train(self, until_scored: ExitStack) -> None:
        from alcie.training.loop import first_phase, phases_of, train
        from alcie.training.tracking import Tracker

        run, folder, parent = self.start(), self.folder, self.parent
        self._check(run)
        manifest = run.device.describe() | self.manifest  # One that trains nothing keeps its parent's device.
        if not parent or parent.lessons(self.dataset):
            device, threads = manifest["device"], manifest["threads"]
            log.info("%s: training on %s, %s thread(s)", shown_name(folder), device, threads)
        self._open_folder(manifest)
        run.samples.prepare(self.embeds)
        first = self._first_checkpoint(manifest)
        state = parent.state(self.dataset) if parent else None
        phases = parent.phases(self.dataset, state) if parent and state else phases_of(run)
        tracker = until_scored.enter_context(Tracker(self.parameters.tracker, self.parameters.out, folder))
        tracker.follow(run, state)
        fresh, every = not (parent or (folder / CHECKPOINT).is_file()), self.parameters.checkpoint_seconds
        if fresh and shares_first_phase(self.settings) and (first.is_file() or self._siblings_left()):
            state = first_phase(run, phases, first, folder, every)
            tracker.catch_up()
        train(run, phases, folder, every, state)
        self._finish(run, manifest, self._neighbours(run))
        tracker.let_go()
        if not self._siblings_left():
            shutil.rmtree(first.parent, ignore_errors=True)

    def _neighbours(self, run: "Run") -> dict[str, list[str]]:
        """Each held-out image's nearest training images. A parent's were found when it had all of its own."""
        known, table = self.parent.neighbours(self.dataset) if self.parent else {}, self.dataset.table
        lacking = table["domain"][(table["split"] != "train") & ~table["id"].isin(known)]
        return run.samples.neighbours(tuple(lacking.unique())) | known

    def _finish(self, run: "Run", manifest: Manifest, neighbours: dict[str, list[str]]) -> None:
        folder, table, state = self.folder, self.dataset.table, run.state
        run_files.write_results(folder, table, state, run.samples.charged(state))
        run.save(folder)
        for name, own in (run.method.tables(run) | (self.parent.tables() if self.parent else {})).items():
            write_csv(folder / name, own)
        kept = [*(row for row, *_ in run.buffer), *state.example.get("ids", [])]
        store = folder / "held" if self.parent else self.parameters.out / "data" / "held"
        known = table[run.dataset.table["split"] != UNLABELLED]  # The controls too get only what was bought.
        store_data(folder, known, kept, neighbours, store if self.parameters.keep_images else None)
        run_files.mark_finished(folder, manifest | {"max_new_tokens": run.decoding.max_new_tokens})

    def _caption_anew(self) -> None:
        """Bring a finished run to another decoding. Only its last weights are stored, so only its last phase can be."""
        trained = run_files.set_captions_aside(self.folder)
        if decoding_of(trained) == decoding_of(self.manifest):
            return run_files.take_captions_back(self.folder)
        log.warning(
            "%s: captioning anew with its last weights. Earlier phases cannot be, so forgetting is not scored until "
            "decoding is as it was, or the run is trained again with --redo",
            shown_name(self.folder),
        )
        run = self.start()
        run.restore(self.folder, trained)
        if self.settings.labelling:
            run.reveal(
                np.flatnonzero(
                    self.dataset.table["id"].isin(read_csv(self.folder / "bought.csv")["id"])
                ).tolist()
            )
        run.caption(last_phase(trained), run.domains)
        parameters = trained["parameters"] | {"decoding": self.manifest["parameters"]["decoding"]}
        manifest = trained | {"parameters": parameters, "max_new_tokens": run.decoding.max_new_tokens}
        return run_files.replace_captions(self.folder, self.dataset.table, run.state, manifest)

    def _siblings_left(self) -> bool:
        return not all(is_finished(self.folder.with_name(name)) for name in self.siblings)
