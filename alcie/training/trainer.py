"""One run in one process: features, then the loop, then the files."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import torch

from alcie.base.files import write_json
from alcie.base.timing import recording, timed
from alcie.config.runs import RunSettings
from alcie.data import Dataset
from alcie.memory.buffer import Buffer
from alcie.memory.selection import Selector
from alcie.models.devices import choose_device
from alcie.models.embedders import Embeddings
from alcie.models.weights import trained_weights, write_tensors
from alcie.store.data import store_data
from alcie.store.folders import CHECKPOINT, locked
from alcie.store.manifests import Manifest
from alcie.store.results import write_results
from alcie.training.checkpoints import Checkpoint, State
from alcie.training.learner import Learner
from alcie.training.loop import Phase, learn_and_caption, train
from alcie.training.progress import Progress
from alcie.training.schedule import step_count


def phases_of(recipe: RunSettings, domains: tuple[str, ...]) -> list[Phase]:
    """One phase for each domain; for joint training, one for all."""
    if recipe.selection == "joint":
        return [Phase(domains, domains)]
    return [Phase((domain,), domains[: number + 1]) for number, domain in enumerate(domains)]


class Trainer:
    """A run's model and embeddings, on their device."""

    def __init__(
        self, recipe: RunSettings, dataset: Dataset, device: str, cache: Path | None, every: float
    ) -> None:
        self.recipe, self.dataset, self._every = recipe, dataset, every
        self.device = choose_device(device, recipe.training.precision)
        self.learner = Learner(recipe, dataset, self.device, cache)
        self.embeddings = Embeddings(recipe.embedder, dataset.table, self.device, cache)
        self.phases = phases_of(recipe, dataset.domains)
        self._rows = np.flatnonzero(dataset.table["image"] != "")
        self._train = self._rows[dataset.table["split"].to_numpy()[self._rows] == "train"]

    def hardware(self) -> dict[str, str | int]:
        """The manifest's record of where the run is trained."""
        return {"device": self.device.make, "threads": torch.get_num_threads()}

    def prepare(self, texts: bool) -> None:
        """Fill the cache: the captioner's features, the image embeddings and, if asked for, those of the texts."""
        self.learner.features.fill(self._rows, "image features")
        self.embeddings.images.fill(self._rows, "image embeddings")
        if texts:
            self.embeddings.texts.fill(self._train, "text embeddings")

    def neighbours(self, domains: tuple[str, ...]) -> dict[str, str]:
        """For each held-out image of the domains, the closest of its domain's training images."""
        ids = self.dataset.table["id"].to_numpy()
        found: dict[str, str] = {}
        for domain in domains:
            rows = np.r_[self.dataset.rows(domain, "validation"), self.dataset.rows(domain, "test")]
            nearest = self.embeddings.nearest(rows, self.dataset.rows(domain, "train"))
            found |= dict(zip(ids[rows], ids[nearest], strict=True))
        return found

    @contextmanager
    def resumed(
        self, path: Path, folder: Path, state: State | None = None
    ) -> Iterator[tuple[Checkpoint, Progress]]:
        """Go on from the checkpoint at `path`, or else from `state`, with the clock running."""
        checkpoint = Checkpoint(path, self.learner.captioner, self._every, state)
        checkpoint.load()
        sizes = [len(self.learner.rows(phase.domains, "train")) for phase in self.phases]
        steps = [step_count(size, self.recipe.training) for size in sizes]
        with (
            closing(Progress(folder, steps)) as progress,
            checkpoint.holding_signals(),
            recording(checkpoint.state.seconds, self.device.wait),
        ):
            yield checkpoint, progress

    def first_phase(self, path: Path, folder: Path) -> State:
        """The first phase up to selection, which is trained once for all of a seed's strategies."""
        with locked(path.parent), self.resumed(path, folder) as (checkpoint, progress):
            reached = checkpoint.state.step, len(checkpoint.state.captions)
            learn_and_caption(self.learner, self.phases[0], Buffer(None), checkpoint, progress)
            if (checkpoint.state.step, len(checkpoint.state.captions)) != reached:
                checkpoint.save()
            return checkpoint.state

    def train(self, folder: Path, state: State | None) -> State:
        """Run the loop to its end."""
        recipe = self.recipe
        selector = None
        if recipe.has_memory:
            selector = Selector(
                recipe.strategy, recipe.select(), recipe.arguments, recipe.memory, self._embed
            )
        with self.resumed(folder / CHECKPOINT, folder, state) as (checkpoint, progress):
            train(self.learner, self.phases, selector, checkpoint, progress)
            return checkpoint.state

    @timed("embedding")
    def _embed(self, rows: np.ndarray) -> np.ndarray:
        return self.embeddings.fused(
            rows, lambda: self.dataset.rows(self.dataset.table["domain"].iat[rows[0]], "train")
        )

    def _charged(self, state: State) -> dict[str, float]:
        """The run's seconds, with the full cost of whatever it shares and none of what it never read."""
        shared = {"features": self.learner.features.seconds(self._rows)}
        if "embedding" in state.used:
            images, texts = self.embeddings.images, self.embeddings.texts
            parts = [texts] if images.recipe == self.learner.features.recipe else [texts, images]
            shared["embedding"] = sum(part.seconds(self._train) for part in parts)
        seconds = {
            part: state.seconds.get(part, 0.0) + shared.get(part, 0.0) for part in state.seconds | shared
        }
        return seconds if "entropy" in state.used else seconds | {"entropy": 0.0}

    def finish(
        self, folder: Path, manifest: Manifest, state: State, neighbours: Mapping[str, str], store: Path
    ) -> None:
        """Write the results, mark the run finished, and drop its checkpoint."""
        table = self.dataset.table
        write_results(folder, table, state, self._charged(state))
        write_tensors(folder / "model.safetensors", trained_weights(self.learner.captioner))
        buffered = [row for after, row, *_ in state.buffers if after == self.phases[-1].name]
        store_data(folder, table, buffered, neighbours, store)
        outcome = {"max_new_tokens": self.learner.decoding.max_new_tokens, "finished": True}
        write_json(folder / "manifest.json", manifest | outcome)
        (folder / CHECKPOINT).unlink(missing_ok=True)
