"""The one loop over domains: learn, caption, remember."""

import math
from typing import NamedTuple

import numpy as np

from alcie.base.timing import timed
from alcie.errors import AlcieError
from alcie.memory.buffer import Buffer
from alcie.memory.selection import Log, Selector
from alcie.models.losses import caption_means, token_entropies, token_losses
from alcie.models.weights import set_weights, trained_weights
from alcie.store.folders import UNTRAINED
from alcie.training.checkpoints import Checkpoint, State
from alcie.training.learner import Learner
from alcie.training.optimiser import Optimiser
from alcie.training.progress import Progress
from alcie.training.schedule import Lesson, Schedule, Stream, plan_phase, stream


class Phase(NamedTuple):
    """The domains learned together (one, but for joint training), and all learned by its end."""

    domains: tuple[str, ...]
    seen: tuple[str, ...]

    @property
    def name(self) -> str:
        """Its `after_domain`."""
        return self.domains[-1]


def train(
    learner: Learner,
    phases: list[Phase],
    selector: Selector | None,
    checkpoint: Checkpoint,
    progress: Progress,
) -> None:
    """Take a run from wherever its checkpoint stands to its end."""
    state, seed = checkpoint.state, learner.recipe.seed
    for number, phase in list(enumerate(phases))[state.phase :]:
        buffer = stored_buffer(learner, state)
        buffer.enter(number + 1)
        schedule = learn_and_caption(learner, phase, buffer, checkpoint, progress)
        if selector:
            with timed("selection"):
                log = phase_log(learner, schedule, state)
                selector.fill(buffer, phase.name, log, stream(seed, Stream.SELECTION, number))
            state.used = sorted({*state.used, *selector.used})
        close_phase(phase, schedule, buffer, state)
        checkpoint.save()
        progress.finished(state.phases[-1])


def learn_and_caption(
    learner: Learner, phase: Phase, buffer: Buffer, checkpoint: Checkpoint, progress: Progress
) -> Schedule:
    """A phase up to selection. In the first, the buffer is empty, so the result serves every strategy."""
    recipe, state, everything = learner.recipe, checkpoint.state, learner.dataset.domains
    rows, validation = learner.rows(phase.domains, "train"), learner.rows(phase.domains, "validation")
    learner.captioner.extend_vocabulary([learner.tokens[row] for row in (*rows, *validation)])
    if recipe.evaluation.all_domains and state.phase == 0:
        caption(learner, UNTRAINED, everything, checkpoint)
    schedule = plan_phase(
        rows, buffer.others(phase.name), recipe.training, recipe.replay, recipe.seed, state.phase
    )
    learn(learner, phase, schedule, validation, checkpoint, progress)
    caption(learner, phase.name, everything if recipe.evaluation.all_domains else phase.seen, checkpoint)
    return schedule


def learn(
    learner: Learner,
    phase: Phase,
    schedule: Schedule,
    validation: np.ndarray,
    checkpoint: Checkpoint,
    progress: Progress,
) -> None:
    """Train with a fresh optimiser, and end with the best epoch's weights."""
    state, captioner, training = checkpoint.state, learner.captioner, learner.recipe.training
    optimiser = Optimiser(captioner, training, len(schedule.steps), learner.device)
    checkpoint.track(optimiser)
    while state.step < len(schedule.steps):
        with timed("training"):
            captioner.train()
            lessons, finite = schedule.steps[state.step], True
            dropout = stream(learner.recipe.seed, Stream.DROPOUT, state.phase, state.step)
            for lesson in lessons:
                learner.device.seed(int(dropout.integers(2**62)))
                finite &= backpropagate(learner, lesson, 1 / len(lessons), optimiser, state)
            finite = finite and optimiser.step(state.step)
        state.step += 1
        if finite and state.step % schedule.per_epoch == 0:
            state.validation.append(learner.validation_loss(validation))
            finite = math.isfinite(state.validation[-1])
            if schedule.keep_best and state.validation[-1] < min(state.validation[:-1], default=math.inf):
                checkpoint.best = trained_weights(captioner)
        if not finite:
            raise AlcieError(
                f"The loss or its gradient is not finite at step {state.step} of {phase.name}, so training stopped. "
                "The last checkpoint is kept. Try a lower training.learning_rate, or fp32"
            )
        progress.stepped(phase.name, state.phase, state.step)
        checkpoint.poll()
    if checkpoint.best:
        set_weights(captioner, checkpoint.best, "of the best epoch")
    checkpoint.best = {}
    checkpoint.track(None)


def backpropagate(learner: Learner, lesson: Lesson, share: float, optimiser: Optimiser, state: State) -> bool:
    """Add the gradients of a batch's loss and of its weighted replay loss (4.18). False if either is not finite.

    The batch's losses and entropies go into the phase's log.
    """
    replay, size = learner.recipe.replay, len(lesson.rows)
    pooled = replay.mode == "pooled"
    prediction = learner.predict(np.r_[lesson.rows, lesson.replayed] if pooled else lesson.rows)
    losses = token_losses(prediction)
    state.losses += caption_means(losses, prediction.lengths)[:size].tolist()
    with timed("entropy"):
        state.entropies += caption_means(token_entropies(prediction.logits), prediction.lengths)[
            :size
        ].tolist()
    finite = optimiser.backward(share * losses.mean())
    if len(lesson.replayed) and not pooled:
        with timed("replay"):
            finite &= optimiser.backward(
                share * replay.weight * token_losses(learner.predict(lesson.replayed)).mean()
            )
    return finite


def caption(learner: Learner, after: str, domains: tuple[str, ...], checkpoint: Checkpoint) -> None:
    """Caption the domains' held-out images, but for those that the checkpoint already has."""
    state, size = checkpoint.state, learner.decoding.batch_size
    done = {row for _, phase, row, *_ in state.captions if phase == after}
    for split in ("test", "validation") if learner.recipe.evaluation.validation else ("test",):
        rows = np.array([row for row in learner.rows(domains, split) if row not in done])
        for batch in (rows[start : start + size] for start in range(0, len(rows), size)):
            captions = learner.caption(batch)
            state.captions += [
                [split, after, int(row), *text] for row, text in zip(batch, captions, strict=True)
            ]
            checkpoint.poll()


def stored_buffer(learner: Learner, state: State) -> Buffer:
    """The buffer as the last finished phase left it."""
    buffer = Buffer(learner.recipe.capacity(learner.dataset), learner.recipe.memory.policy == "balanced")
    for after, row, domain, score in state.buffers:
        if after == state.phases[-1]["after_domain"]:
            buffer.offer(row, domain, score)
    return buffer


def phase_log(learner: Learner, schedule: Schedule, state: State) -> Log:
    """What selection folds over."""
    batches = [lesson.rows for lesson in schedule.lessons]
    ids, sizes = np.concatenate(batches), [len(batch) for batch in batches]
    return Log(ids, np.array(state.losses), np.array(state.entropies), learner.lengths[ids], sizes)


def close_phase(phase: Phase, schedule: Schedule, buffer: Buffer, state: State) -> None:
    """Record the phase and its buffer, and clear the state for the next."""
    best = int(np.argmin(state.validation)) if schedule.keep_best else len(state.validation) - 1
    outcome = {"best_epoch": best + 1, "validation_loss": round(state.validation[best], 6)}
    state.phases.append({"after_domain": phase.name, **schedule.counts(), **outcome})
    state.buffers += [[phase.name, *entry] for entry in buffer]
    state.phase, state.step, state.losses, state.entropies, state.validation = state.phase + 1, 0, [], [], []
