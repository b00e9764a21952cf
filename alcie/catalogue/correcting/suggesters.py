"""Where the page's suggestions come from."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import pandas as pd

from alcie.catalogue.captioning import Trained
from alcie.catalogue.correcting.answers import Answers, Suggestion
from alcie.catalogue.correcting.photographs import Photograph
from alcie.catalogue.sheets import doubtful_first


class Offer(NamedTuple):
    """A suggestion, and the captioned photographs that it drew on."""

    suggestion: Suggestion
    drew_on: Sequence[Photograph] = ()


class Suggester(ABC):
    """`prepare` and `order` are slow, and run beside the other methods. Those are called one at a time."""

    learns = False
    enough = 1
    """The photographs to prepare before one is chosen among them."""
    stored: Mapping[str, Photograph] = {}
    """The run's own photographs that an offer may name, by key."""

    @abstractmethod
    def prepare(self, photographs: Sequence[Photograph]) -> None:
        """Look at photographs. The other methods take only those that have been looked at."""

    @abstractmethod
    def order(self, waiting: Sequence[Photograph], answered: Sequence[Photograph]) -> list[Photograph]:
        """The waiting ones as they should be shown."""

    @abstractmethod
    def offer(self, photographs: Sequence[Photograph]) -> list[Offer]:
        """What the model makes of them now."""

    def teach(self, lessons: Sequence[tuple[Photograph, str]]) -> None:  # noqa: B027
        """Hear of approved captions. An empty one takes back what was taught for its photograph."""

    def settle(self) -> None:  # noqa: B027
        """Do any work that can wait until the person is reading."""


class Collector(Suggester):
    """A model with trained weights. Its suggestions never change, so they are kept for a restart."""

    def __init__(self, trained: Trained, claims: Sequence[str], answers: Answers) -> None:
        self._reviewer, self._claims, self._answers = trained.reviewer, claims, answers
        self._made = answers.suggestions()
        recipe = json.dumps([trained.manifest, str(trained.model.decoding), claims])
        self._recipe = hashlib.sha256(recipe.encode()).hexdigest()[:16]

    def _name(self, photograph: Photograph) -> str:
        return f"{self._recipe} {photograph.key}"

    def prepare(self, photographs: Sequence[Photograph]) -> None:
        if new := [one for one in photographs if self._name(one) not in self._made]:
            images, facts = [one.image for one in new], [one.facts for one in new]
            table = self._reviewer.review(images, self._claims, facts, quiet=True)
            rows = table[["suggested", "confidence", "review"]].itertuples(index=False)
            made = {self._name(one): Suggestion(*row) for one, row in zip(new, rows, strict=True)}
            self._answers.add_suggestions(made)
            self._made |= made

    def order(self, waiting: Sequence[Photograph], answered: Sequence[Photograph]) -> list[Photograph]:
        table = pd.DataFrame([offer.suggestion for offer in self.offer(waiting)], columns=Suggestion._fields)
        return [waiting[at] for at in doubtful_first(table).index]

    def offer(self, photographs: Sequence[Photograph]) -> list[Offer]:
        return [Offer(self._made[self._name(one)]) for one in photographs]
