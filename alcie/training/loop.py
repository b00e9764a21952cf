"""The one loop over domains: learn, remember, caption. `notebooks/00_method.ipynb` takes the same steps."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from alcie.base.layout import CHECKPOINT, UNTRAINED, locked
from alcie.base.timing import recording, timed
from alcie.training.checkpoints import Checkpoint
from alcie.training.method import Method
from alcie.training.progress import Progress
from alcie.training.run import Run
from alcie.training.schedule import round_sizes, step_count
from alcie.training.state import State
from alcie.training.updates import Update


class Phase(NamedTuple):
    """The domains learned together (one, but for joint training), and those captioned afterwards."""

    domains: tuple[str, ...]
    captioned: tuple[str, ...]
    update: Update | None = None

    @property
    def name(self) -> str:
        """Its `after_domain`."""
        return self.update.name if self.update else self.domains[-1]


def phases_of(run: Run) -> list[Phase]:
    """One phase for each domain; for joint training, one for all."""
    domains, everything = run.domains, run.settings.evaluation.all_domains
    if run.settings.selection == "joint":
        return [Phase(domains, domains)]
    *earlier, last = (
        Phase((domain,), domains if everything else domains[: at + 1]) for at, domain in enumerate(domains)
    )
    if not run.settings.evaluation.every_phase:
        earlier = [phase._replace(captioned=()) for phase in earlier]
    return [*earlier, last]


def train(run: Run, phases: list[Phase], folder: Path, every: float, state: State | None = None) -> None:
    """Take a run to its end: from the checkpoint in its folder, or else from `state`."""
    with _resumed(run, phases, Checkpoint(folder / CHECKPOINT, run, every, state), folder) as progress:
        for number, phase in enumerate(phases):
            if fresh := number == run.state.phase:
                name, plain = _enter(run, phase), number == 0 and run.method.shares_first_phase
                learn(run, phase, Method() if plain else run.method, name)
                run.remember()
                with timed("method"):
                    run.method.after_domain(run, name, run.log)
                run.end_phase()
            if number + 1 == run.state.phase:
                run.caption(phase.name, phase.captioned)
            if fresh:
                run.checkpoint.save()
                progress.finished(run.state.phases[-1])


def _enter(run: Run, phase: Phase) -> str:
    """Make room in the buffer for a new domain. Returns the name by which the method hears of the phase."""
    run.update = phase.update
    if not phase.update:
        run.buffer.enter(run.domains.index(phase.name) + 1)
    return phase.domains[-1] if run.method.keeps_domains_apart else phase.name


def learn(run: Run, phase: Phase, method: Method, name: str) -> None:
    """Train on a phase's batches, from the step that the run has reached."""
    run.buy(phase.domains)
    run.extend_vocabulary(phase.domains)
    if run.settings.evaluation.before_training and run.state.phase == 0:
        run.caption(UNTRAINED, run.domains)
    if run.state.phase == run.state.step == 0:
        run.general.record(run.state, UNTRAINED)
    if run.state.step == 0:
        with timed("method"):
            method.before_domain(run, name)
    with timed("training"):
        for batch in run.batches(*phase.domains):
            prediction = run.predict(batch, method.pooled(run, batch))
            run.backward(run.loss(batch, prediction) + sum(method.losses(run, batch, prediction)))
            del prediction
            method.after_batch(run, batch)
            run.step(partial(method.before_step, run))


def first_phase(run: Run, phases: list[Phase], path: Path, folder: Path, every: float) -> State:
    """The first phase up to selection, with its captions, which is done once for all of a seed's strategies."""
    own, run.method = run.method, Method()
    with locked(path.parent), _resumed(run, phases, Checkpoint(path, run, every), folder):
        reached = run.state.step, len(run.state.captions)
        learn(run, phases[0], run.method, phases[0].name)
        run.caption(phases[0].name, phases[0].captioned)
        if (run.state.step, len(run.state.captions)) != reached:
            run.checkpoint.save()
    run.method = own
    return run.state


@contextmanager
def _resumed(run: Run, phases: list[Phase], checkpoint: Checkpoint, folder: Path) -> Iterator[Progress]:
    """Go on from a checkpoint, with the clock running and progress shown."""
    run.resume(checkpoint)
    training, labelling = run.settings.training, run.settings.labelling
    sizes = [[len(one.update.rows)] if one.update else run.samples.available(one.domains) for one in phases]
    steps = [step_count(round_sizes(own, labelling), training) for own in sizes]
    with (
        closing(Progress(folder, steps, None if labelling else training.epochs)) as progress,
        checkpoint.holding_signals(),
        recording(run.state.seconds, run.device.mark, run.state.machines, run.device.machine),
    ):
        run.watchers["progress"] = progress.stepped
        yield progress
