"""The steps of one run. `alcie.run` takes them in `loop.py`, and a notebook can take them itself."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from alcie.base.errors import AlcieError
from alcie.base.layout import UNTRAINED
from alcie.base.timing import timed
from alcie.config.metrics import BertScore, ClipScore
from alcie.config.orders import derived_seed
from alcie.config.runs import RunSettings
from alcie.config.training import Training
from alcie.data import Dataset
from alcie.memory.batch import Selection
from alcie.memory.buffer import Buffer
from alcie.memory.selection import Log, Selector
from alcie.metrics.captions import Scorer
from alcie.metrics.scoring import score_domains
from alcie.models.captioner import Caption, Prediction
from alcie.models.devices import Device
from alcie.models.losses import caption_means, token_entropies, token_losses
from alcie.models.weights import evaluating, fixed_statistics, set_weights, trained_weights
from alcie.training import labelling
from alcie.training.checkpoints import Checkpoint
from alcie.training.general import GeneralAbility
from alcie.training.model import BuildMethod, Model
from alcie.training.optimiser import Optimiser
from alcie.training.own_steps import OwnSteps, endless_optimiser
from alcie.training.recalled import Recalled
from alcie.training.samples import Samples
from alcie.training.schedule import (
    Schedule,
    Stream,
    TrainingBatch,
    plan_phase,
    round_sizes,
    step_count,
    stream,
)
from alcie.training.state import State
from alcie.training.strategy import selection_of
from alcie.training.updates import Update, fitting

Rows = Sequence[int] | np.ndarray


def _means(losses: Tensor, prediction: Prediction, count: int) -> list[list[float]]:
    """The mean token loss and entropy of each of the first `count` captions."""
    with timed("entropy"):
        entropies = caption_means(token_entropies(prediction.logits), prediction.lengths)
    both = torch.stack([caption_means(losses, prediction.lengths), entropies])
    return both[:, :count].tolist()  # One wait for a GPU.


class Run(Model):
    """One captioner on its way through the domains. A sample is named by its row in `dataset.table`."""

    def __init__(
        self,
        settings: RunSettings,
        dataset: Dataset,
        device: Device,
        cache: Path | None = None,
        bertscore: BertScore | None = None,
        clipscore: ClipScore | None = None,
        *,
        build_method: BuildMethod,
    ) -> None:
        super().__init__(settings, device, build_method=build_method)
        self.domains = dataset.domains
        self._bertscore, self._clipscore = bertscore or BertScore(), clipscore
        self.samples = Samples(dataset, self.captioner, settings, device, cache)
        self.general = GeneralAbility(getattr(settings.model, "general", None), self.captioner, device)
        self.watchers: dict[str, Callable[[str, State], None]] = {}
        """Each is told the phase's name and the state, after every optimiser step."""
        self.resume(Checkpoint(None, self))

    @property
    def dataset(self) -> Dataset:
        """The data, as far as the run may read it."""
        return self.samples.dataset

    def resume(self, checkpoint: Checkpoint) -> None:
        """Go on from a checkpoint, with the buffer as the last finished phase left it."""
        checkpoint.load()
        self.checkpoint, self.state, self._epoch = checkpoint, checkpoint.state, 0
        self._open: tuple[str, Schedule] | None = None
        self._within_batch, self._own = False, OwnSteps()
        self._recalled: Recalled | None = None
        self._met: set[str] = set()
        """The domains that the user's own steps have trained on."""
        self.reveal([row for *_, row in self.state.bought])
        self.update: Update | None = None
        """Set while a phase is an update, which trains on its own rows under its own name."""
        self.buffer = Buffer(
            self.settings.capacity(self.samples.whole.table), self.settings.memory.policy == "balanced"
        )
        stored = [own for after, *own in self.state.buffers if after == self.state.phases[-1]["after_domain"]]
        for entry in fitting(stored, self.buffer.capacity):
            self.buffer.offer(*entry)

    def rng(self, purpose: Literal["replay", "selection"], domain: str) -> np.random.Generator:
        """The random numbers that `alcie.run` uses for one purpose while it learns a domain."""
        updating = self.update and self.update.name == domain
        phase = self.state.phase if updating else self.domains.index(domain)
        return stream(self.settings.random_seed, Stream[purpose.upper()], phase)

    def extend_vocabulary(self, domains: Sequence[str]) -> None:
        """Let the captioner predict these domains' training and validation captions, and the stored samples'."""
        own = [self.samples.rows(domains, split) for split in ("train", "validation")]
        rows = np.concatenate([*own, np.array([row for row, *_ in self.buffer], int)])
        self.captioner.extend_vocabulary(self.samples.all_tokens(rows))

    def reveal(self, rows: Sequence[int]) -> None:
        """Read these rows' captions from now on. Unless `decoding` says, none is written longer than the longest."""
        self.samples.reveal(rows)
        limit = self.settings.decoding.max_new_tokens or self.samples.longest
        self.decoding = self.settings.decoding.model_copy(update={"max_new_tokens": limit})

    def buy(self, domains: Sequence[str], number: int = 0) -> np.ndarray:
        """The training rows to learn from in round `number`. Under `labelling`, its captions are bought first."""
        if not self.settings.labelling:
            return self.samples.rows(domains, "train")
        for domain in domains:
            if rows := labelling.choose(self, domain, number):
                self.state.bought += [[domain, number + 1, row] for row in rows]
                self.reveal(rows)
                self.samples.check_captions(np.array(rows), others=False)
        return np.sort([row for own, when, row in self.state.bought if own in domains and when <= number + 1])

    def _fit(self, rows: Rows) -> None:
        self.captioner.fit(
            lambda: self.samples.examples(np.unique([*rows, *(row for row, *_ in self.buffer)]))
        )

    def batches(self, *domains: str) -> Iterator[TrainingBatch]:
        """A phase: every epoch's batches, with a fresh optimiser. It ends with the best epoch's weights.

        Under `labelling`, each round has those epochs and its own optimiser, and the phase ends with its last weights.
        """
        if unknown := set(domains) - set(self.domains):
            raise AlcieError(f"There is no domain '{min(unknown)}', only {', '.join(self.domains)}")
        self.end_phase()
        settings, state, update, self._own = self.settings, self.state, self.update, OwnSteps()
        name, earlier = update.name if update else domains[-1], list[list[TrainingBatch]]()
        sizes = round_sizes(self.samples.available(domains), settings.labelling)
        stored = self.buffer.others(name)
        for number in range(len(sizes)):
            rows, training = self.buy(domains, number), settings.training
            if update:
                rows, training = update.rows, update.slowed(training, len(rows))
            seed = derived_seed(settings.random_seed, 0, number) if number else settings.random_seed
            schedule = plan_phase(rows, stored, settings.training, settings.replay, seed, state.phase)
            if settings.labelling:
                schedule = Schedule(earlier + schedule.steps, step_count(sizes, training), keep_best=False)
            self._open, self._first, earlier = (name, schedule), len(earlier), schedule.steps
            if state.step <= len(schedule.steps):  # A run may resume in a later round.
                yield from self._round(domains, rows, training)
        if self.checkpoint.best:
            set_weights(self.captioner, self.checkpoint.best, "of the best epoch")
            self.extend_vocabulary(domains)  # A stored epoch may know only the beginnings of long captions.
        self.checkpoint.best, self._recalled = {}, None
        self.checkpoint.track(None)

    def _round(self, domains: Sequence[str], rows: np.ndarray, training: Training) -> Iterator[TrainingBatch]:
        (name, schedule), state = self._phase, self.state
        self.extend_vocabulary(domains)
        if state.step == self._first:  # Otherwise the checkpoint has what was fitted.
            self._fit(rows)
        self._optimiser = Optimiser(self._parts, training, len(schedule.steps) - self._first, self.device)
        self.checkpoint.track(self._optimiser)
        self._recalled = Recalled() if self.settings.model.fitted and training.epochs > 1 else None
        for batches in schedule.steps[state.step :]:
            dropout = stream(self.settings.random_seed, Stream.DROPOUT, state.phase, state.step)
            for batch in batches:
                self.captioner.train()
                self.device.seed(int(dropout.integers(2**62)))
                self._epoch, self._share, self._due = batch.epoch, 1 / len(batches), batch is batches[-1]
                self._logged = len(state.losses)
                self._within_batch = True
                try:
                    yield batch
                finally:  # A loop may break off.
                    self._within_batch = False
                for values in (state.losses, state.entropies):  # A loop may leave a batch out.
                    values += [math.nan] * (self._logged + len(batch) - len(values))
            state.step += 1
            if state.step % schedule.per_epoch == 0:
                self._validate(
                    self.samples.readable(self.samples.rows(domains, "validation")), schedule.keep_best
                )
            for watch in self.watchers.values():
                watch(name, state)
            self.checkpoint.poll()

    @property
    def _parts(self) -> torch.nn.Module:
        return torch.nn.ModuleList([self.captioner, self.method])

    @property
    def _between_phases(self) -> bool:
        """Whether no loop over `batches` is under way, so that a step is the user's own."""
        return self._open is None or self.state.step == len(self.schedule.steps)

    def _begin_own_steps(self) -> None:
        if self._between_phases and not self._own.begun:
            self.end_phase()
            self._optimiser = endless_optimiser(self._parts, self.settings.training, self.device)
            self._own.begun, self._share = True, 1.0

    def _training_rows(self, rows: np.ndarray) -> np.ndarray:
        """Which of them belong to the training split."""
        return self.dataset.table["split"].iloc[rows].to_numpy() == "train"

    def predict(self, rows: TrainingBatch | Rows, pooled: Rows = (), epoch: int | None = None) -> Prediction:
        """A teacher-forced pass. Only a training batch moves BatchNorm's statistics, never a few stored rows.

        In a step of your own, the first pass is the batch. `epoch` chooses among an image's several captions, and
        defaults to the current one.
        """
        own = isinstance(rows, TrainingBatch)
        at = np.r_[rows.rows if isinstance(rows, TrainingBatch) else rows, pooled].astype(int)
        tokens = self.samples.tokens(at, self._epoch if epoch is None else epoch)
        if self._between_phases and torch.is_grad_enabled():
            self.captioner.extend_vocabulary(self.samples.all_tokens(at[self._training_rows(at)]))
            if self._own.begun:
                self.captioner.train()
                own = not self._own.rows

        def compute(some: np.ndarray, captions: Sequence[Sequence[int]]) -> Prediction:
            inputs = self.samples.inputs(some)
            with self.device.autocast(), fixed_statistics(self.captioner, not own):
                return self.captioner.predict(inputs, captions)

        return self._recalled.predict(at, tokens, compute) if self._recalled else compute(at, tokens)

    def loss(self, rows: TrainingBatch | Rows, prediction: Prediction | None = None) -> Tensor:
        """The mean token loss, and 0 of no rows. A training batch's losses and entropies go into `log`."""
        if not len(rows):
            return torch.zeros((), device=self.device.name, requires_grad=True)
        prediction = prediction or self.predict(rows)
        losses, state = token_losses(prediction), self.state
        if isinstance(rows, TrainingBatch):
            state.losses[self._logged :], state.entropies[self._logged :] = _means(
                losses, prediction, len(rows)
            )
        elif self._between_phases and torch.is_grad_enabled():
            ids, lengths = np.asarray(rows, int), prediction.lengths[: len(rows)].tolist()
            parts, train = (ids, *_means(losses, prediction, len(ids)), lengths), self._training_rows(ids)
            self._own.batches.append(tuple(np.array(part)[train] for part in parts))
            self._own.rows += ids[train].tolist()
        return losses.mean()

    def backward(self, loss: Tensor, weight: float = 1.0) -> None:
        """Add the gradients of `weight * loss`."""
        self._begin_own_steps()
        self._optimiser.backward(self._share * weight * loss)

    def step(self, before: Callable[[], None] = lambda: None) -> None:
        """Update the weights; with accumulation, only after the last batch of a step. `before` sees the gradients.

        In a step of your own, a fitted captioner is fitted on the step's rows and the buffer.
        """
        self._begin_own_steps()
        if (own := self._own).begun:
            self._require_finite(self._optimiser.step(own.taken, before), 1)
            if own.rows:
                self._fit(own.rows)
            self._met |= set(self.dataset.table["domain"].iloc[own.rows])
            own.taken, own.rows = own.taken + 1, []
            dropout = stream(self.settings.random_seed, Stream.DROPOUT, self.state.phase, own.taken)
            self.device.seed(int(dropout.integers(2**62)))
        elif self._due:
            self._require_finite(self._optimiser.step(self.state.step - self._first, before), 1)

    def _require_finite(self, finite: bool, ahead: int = 0) -> None:
        if not finite:
            step, name = (
                (self._own.taken, "your own") if self._own.begun else (self.state.step, self._phase[0])
            )
            raise AlcieError(
                f"The loss or its gradient is not finite at step {step + ahead} of {name}, so "
                "training stopped. The last checkpoint is kept. Try a lower training.learning_rate, or fp32"
            )

    def _validate(self, rows: np.ndarray, keep_best: bool) -> None:
        earlier, loss = self.state.validation, self.validation_loss(rows) if len(rows) else math.nan
        self._require_finite(math.isfinite(loss) or not len(rows))
        if keep_best and loss < min(earlier, default=math.inf):
            self.checkpoint.best = trained_weights(self.captioner)
        earlier.append(loss)

    @timed("validation")
    @torch.no_grad()
    def validation_loss(self, rows: np.ndarray) -> float:
        """The mean token loss, without dropout."""
        self.captioner.eval()
        size = 4 * self.settings.training.batch_size
        batches = (self.predict(rows[start : start + size], epoch=0) for start in range(0, len(rows), size))
        return torch.cat([token_losses(prediction) for prediction in batches]).mean().item()

    @property
    def _phase(self) -> tuple[str, Schedule]:
        if self._open is None:
            raise AlcieError(
                "No domain is being learned: this step belongs after run.batches, before run.evaluate"
            )
        return self._open

    @property
    def schedule(self) -> Schedule:
        """The steps of the phase that is being learned."""
        return self._phase[1]

    @property
    def log(self) -> Log:
        """Each sample that this phase has trained on, with its loss and entropy at that moment.

        After steps of your own, it has their samples since the last `remember`, but for those in the buffer.
        """
        if self._own.begun:
            return self._own.log([row for row, *_ in self.buffer])
        losses, batches = np.array(self.state.losses), self.schedule.batches
        starts = np.cumsum([0, *map(len, batches)])
        batches = [
            one for one, at in zip(batches, starts, strict=False) if np.isfinite(losses[at : at + 1]).any()
        ]
        lengths = [len(ids) for batch in batches for ids in self.samples.tokens(batch.rows, batch.epoch)]
        ids, trained = np.concatenate([batch.rows for batch in batches]), np.isfinite(losses)
        entropies = np.array(self.state.entropies)[trained]
        return Log(ids, losses[trained], entropies, np.array(lengths), [len(batch) for batch in batches])

    @timed("selection")
    def remember(self, select: Selection | None = None, **arguments: Any) -> None:
        """Fill the buffer: `select` chooses from each batch in `log`. It defaults to the strategy's own."""
        settings, state, log = self.settings, self.state, self.log
        if select is None:
            if not settings.has_memory:
                return
            select, own = selection_of(settings, type(self.method))
            arguments = own | arguments
        self._own.batches = []
        if not len(log.ids):
            return
        mixed = self.update is not None or self._own.begun
        embed = partial(self.samples.embed, among=np.unique(log.ids) if mixed else None)
        selector = Selector(
            settings.strategy, select, arguments, settings.memory, embed, columns=self.dataset.columns
        )
        chosen = Buffer(self.buffer.capacity) if mixed else self.buffer
        rng = stream(settings.random_seed, Stream.SELECTION, state.phase, self._own.taken)
        selector.fill(chosen, self._open[0] if self._open else "", log, rng)
        if mixed:  # Each of its choices competes with the stored samples of its own domain.
            for row, _, score in sorted(chosen, key=lambda entry: -entry[2]):
                self.buffer.offer(row, self.dataset.table["domain"].iat[row], score)
        state.used = sorted({*state.used, *selector.used})
        state.example = state.example or selector.example(log)

    def end_phase(self) -> None:
        """Record the phase that was learned, with its buffer, and clear the state for the next."""
        if self._open is None:
            return
        (name, schedule), state = self._open, self.state
        losses = state.validation or [math.nan]
        best = int(np.argmin(losses)) if schedule.keep_best else len(losses) - 1
        epoch = self.settings.training.epochs if self.settings.labelling else best + 1
        outcome = {"best_epoch": epoch, "validation_loss": round(losses[best], 6)}
        state.phases.append({"after_domain": name, **schedule.counts(), **outcome})
        self.general.record(state, name)
        state.buffers += [[name, *entry] for entry in self.buffer]
        state.phase, state.step = state.phase + 1, 0
        state.losses, state.entropies, state.validation = [], [], []
        self._open, self.checkpoint.best, self._recalled = None, {}, None

    def caption(self, after: str, domains: Sequence[str], also: str = "test") -> None:
        """Caption the domains' held-out images, but for those that are already filed under `after`.

        The splits are those that `evaluation` names, and `also`.
        """
        state, size = self.state, self.decoding.batch_size
        done = {row for _, phase, row, *_ in state.captions if phase == after}
        splits = ("test", "validation") if self.settings.evaluation.validation else ("test",)
        for split in dict.fromkeys([*splits, also]):
            rows = np.array([row for row in self.samples.rows(domains, split) if row not in done])
            for batch in (rows[start : start + size] for start in range(0, len(rows), size)):
                with timed("captioning"), torch.no_grad():
                    captions = self._caption(batch)
                state.captions += [
                    [split, after, int(row), *text] for row, text in zip(batch, captions, strict=True)
                ]
                self.checkpoint.poll()

    def _caption(self, rows: np.ndarray) -> list[Caption]:
        return self.method.route(
            self,
            len(rows),
            lambda: self.samples.embeddings.of_images(rows),
            lambda at: self.method.caption(self, self.samples.inputs(rows[at])),
        )

    @property
    def captions(self) -> pd.DataFrame:
        """The captions so far, as in a run's captions.csv."""
        return self.state.caption_table(self.dataset.table).drop(columns="truncated")

    def evaluate(self, metrics: Sequence[Any] = ("rouge_l",), split: str = "test") -> pd.DataFrame:
        """Caption every domain so far with the weights as they stand, and score that: a row a domain.

        After the loop over `batches` it ends the phase. Inside that loop, training goes on as if nothing had happened.
        Before any training, it scores all domains.
        """
        if not self._within_batch:
            self.end_phase()
        learned = [phase["after_domain"] for phase in self.state.phases]
        if self._open:
            learned.append(self._open[0])
        after = f"(step {self._own.taken})" if self._own.taken else [UNTRAINED, *learned][-1]
        learned += [domain for domain in self.domains if domain in self._met]
        everything = self.settings.evaluation.all_domains or not learned
        self.state.captions = [entry for entry in self.state.captions if entry[1] != after]
        with evaluating(self.captioner):
            self.caption(after, self.domains if everything else list(dict.fromkeys(learned)), also=split)
        rows = self.captions.query("after_domain == @after and split == @split")
        scorer = Scorer(metrics, self._bertscore, device=self.device.kind, clipscore=self._clipscore)
        return score_domains(rows, self.dataset.table, scorer)
