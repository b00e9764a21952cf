"""A finished run that goes on: through an update of the domains that it knows, and through new domains."""

from collections import Counter
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from alcie.config.training import Training
from alcie.data import Dataset
from alcie.memory.batch import Selection
from alcie.memory.buffer import Buffer
from alcie.training.checkpoints import Checkpoint
from alcie.training.run import Run


@dataclass(frozen=True, eq=False)
class Staged(Dataset):
    """A dataset as the loop sees it: the rows that an update trains on are a domain, under the update's name.

    So the stored samples of every domain are replayed beside them, those of their own domains too.
    """

    updates: tuple[str, ...] = ()
    homes: tuple[str, ...] = ()
    """Each row's real domain."""

    @classmethod
    def of(cls, dataset: Dataset, updates: dict[str, np.ndarray], known: int) -> "Staged":
        """`dataset` with these rows as updates, which come after its first `known` domains."""
        table, domains = dataset.table.copy(), (*dataset.domains[:known], *updates, *dataset.domains[known:])
        for name, rows in updates.items():
            table.loc[rows, "domain"] = name
        own = {field.name: getattr(dataset, field.name) for field in fields(dataset)}
        own |= {"table": table, "domains": domains}
        return cls(
            **own,
            updates=tuple(updates),
            homes=tuple(dataset.table["domain"]),
        )

    def grown(self, update: str) -> list[str]:
        """The domains that an update adds to."""
        return sorted({self.homes[row] for row in self.rows(update, "train")})

    def rows(self, domain: str, split: str) -> np.ndarray:
        """An update is validated on the domains that it adds to. It has no test images of its own."""
        if domain in self.updates and split == "validation":
            return np.flatnonzero(
                self.table["domain"].isin(self.grown(domain)) & (self.table["split"] == split)
            )
        return super().rows(domain, split)


class Taught(Run):
    """The steps of a run, but for an update's rate, and how its memory takes in an update and a change of size."""

    dataset: Staged

    def resume(self, checkpoint: Checkpoint) -> None:
        """A buffer that must shrink keeps the best of each domain, in their proportions."""
        super().resume(checkpoint)
        last = self.state.phases[-1]["after_domain"] if self.state.phases else None
        stored = [entry for after, *entry in self.state.buffers if after == last]
        if (capacity := self.buffer.capacity) is None or len(stored) <= capacity:
            return
        sizes, ranks, places = Counter(domain for _, domain, _ in stored), Counter[str](), {}
        for row, domain, _ in sorted(stored, key=lambda entry: -entry[2]):
            places[row] = ranks[domain] / sizes[domain]
            ranks[domain] += 1
        kept, self.buffer = (
            set(sorted(places, key=places.__getitem__)[:capacity]),
            Buffer(capacity, self.buffer.balanced),
        )
        for entry in (entry for entry in stored if entry[0] in kept):
            self.buffer.offer(*entry)

    def enter(self, phase: str) -> str:
        """An update brings no new domain, so nothing is deleted for it, and it does not count as one."""
        if phase in self.dataset.updates:
            return self.dataset.grown(phase)[0] if self.method.keeps_domains_apart else phase
        self.buffer.enter(
            [name for name in self.domains if name not in self.dataset.updates].index(phase) + 1
        )
        return phase

    def training_of(self, phase: str) -> Training:
        """An update's rate shrinks with the root of its share of its domains, or a few rows would undo the rest."""
        training, data = self.settings.training, self.dataset
        if phase not in data.updates:
            return training
        everything = np.isin(data.homes, data.grown(phase)) & (data.table["split"] == "train")
        share = len(data.rows(phase, "train")) / int(everything.sum())
        return training.model_copy(update={"learning_rate": training.learning_rate * share**0.5})

    def remember(self, select: Selection | None = None, **arguments: Any) -> None:
        """What is chosen from an update competes with the stored samples of its own domain."""
        if self._phase[0] not in self.dataset.updates:
            return super().remember(select, **arguments)
        buffer, self.buffer = self.buffer, Buffer(self.buffer.capacity)
        super().remember(select, **arguments)
        chosen, self.buffer = sorted(self.buffer, key=lambda entry: -entry[2]), buffer
        for row, _, score in chosen:
            buffer.offer(row, self.dataset.homes[row], score)
        return None
