"""One set of trained weights for each domain, and a router that is never told the domain (as in MR-LoRA, 2025)."""

from collections.abc import Callable
from urllib.parse import quote, unquote

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from alcie.memory.selection import Log
from alcie.methods import router
from alcie.methods.passes import filed, under
from alcie.methods.replay import ExperienceReplay
from alcie.models.weights import set_weights, trained_weights
from alcie.training.method import Result, number
from alcie.training.model import Model
from alcie.training.run import Run

STARTS = ("nearest", "previous", "fresh")


def _key(part: str, domain: str) -> str:
    return f"{part}/{quote(domain, safe='')}"  # A domain's name may hold a slash.


class Experts(ExperienceReplay):
    """Each domain trains its own copy of the trainable weights, with the buffers that go with them.

    A new expert starts from the `nearest` one, to which the router sends most of its training images; from the
    `previous` one, which makes the training plain; or `fresh`. A known domain goes on from its own.
    `ridge` is the router's. Ours is about the variance that an embedding of length 1 has in each direction.
    """

    uses_memory = False
    keeps_domains_apart = True

    def __init__(self, start: str = "nearest", ridge: float = 1e-3) -> None:
        super().__init__()
        if start not in STARTS:
            raise ValueError(f"start must be one of {', '.join(STARTS)}")
        self.start, self.ridge = start, number("ridge", ridge, positive=True)

    @property
    def domains(self) -> list[str]:
        """Those that have an expert, by name."""
        return sorted(map(unquote, under("router", self.kept)))

    def expert(self, domain: str) -> dict[str, Tensor]:
        """A domain's weights and buffers."""
        return under(_key("expert", domain), self.kept)

    def solved(self) -> Tensor:
        """The router, with a column for each of `domains`."""
        return router.solve([self.kept[_key("router", domain)] for domain in self.domains], self.ridge)

    def choose(self, embeddings: np.ndarray) -> np.ndarray:
        """The domain that each image looks like."""
        return np.array(self.domains, dtype=object)[router.choose(self.solved(), embeddings)]

    def origins(self, domain: str) -> set[str]:
        """The domain, and those through whose experts its weights came. Empty where that was not recorded."""
        return set(map(unquote, under(_key("origins", domain), self.kept)))

    def _record_origins(self, domain: str, others: set[str]) -> None:
        names = {quote(name, safe=""): torch.zeros(0) for name in {domain, *others}}
        self.kept |= filed(_key("origins", domain), names)

    def remove(self, run: Run, domain: str) -> None:
        """Drop an expert, its router sums, and the tokens that no caption left in the run's dataset has."""
        name = quote(domain, safe="")
        own = (f"expert/{name}/", f"router/{name}/", f"origins/{name}/")
        self.kept = {key: value for key, value in self.kept.items() if not f"{key}/".startswith(own)}
        tokens = run.samples.all_tokens(np.flatnonzero(run.dataset.table["split"] != "test"))
        for other in run.domains:  # The captioner ends with the last one's weights.
            self.kept.pop(f"{_key('origins', other)}/{name}", None)
            set_weights(run.captioner, self.expert(other), "of an expert")
            run.captioner.limit_vocabulary(tokens)
            self.kept |= filed(_key("expert", other), trained_weights(run.captioner))

    def prepare(self, run: Model) -> None:
        self._fresh = trained_weights(run.captioner) if self.start == "fresh" else {}

    def before_domain(self, run: Run, domain: str) -> None:
        if domain in self.domains:
            set_weights(run.captioner, self.expert(domain), "of an expert")
        elif self.start == "fresh":
            set_weights(run.captioner, self._fresh, "of the fresh model")
            self._record_origins(domain, set())
        elif self.start == "nearest" and self.domains:
            chosen = self.choose(run.samples.embeddings.of_images(run.samples.rows([domain], "train")))
            set_weights(run.captioner, self.expert(nearest := pd.Series(chosen).mode()[0]), "of an expert")
            if origins := self.origins(nearest):
                self._record_origins(domain, origins)

    def after_domain(self, run: Run, domain: str, log: Log) -> None:
        if not self.domains:
            self._record_origins(domain, set())
        key = _key("router", domain)
        sums = router.moments(run.samples.embeddings.of_images(np.unique(log.ids)))
        self.kept[key] = sums + self.kept[key].cpu() if key in self.kept else sums
        self.kept |= filed(_key("expert", domain), trained_weights(run.captioner))

    def route(
        self,
        run: Model,
        count: int,
        embed: Callable[[], np.ndarray],
        work: Callable[[np.ndarray], list[Result]],
    ) -> list[Result]:
        if not self.kept:
            return work(np.arange(count))
        chosen, own, results = self.choose(embed()), trained_weights(run.captioner), dict[int, Result]()
        try:
            for domain in dict.fromkeys(chosen):
                set_weights(run.captioner, self.expert(domain), "of an expert")
                places = np.flatnonzero(chosen == domain)
                results.update(zip(places.tolist(), work(places), strict=True))
        finally:
            set_weights(run.captioner, own, "of the run")
        return [results[place] for place in range(count)]

    def tables(self, run: Run) -> dict[str, pd.DataFrame]:
        """routes.csv: how many held-out images of each domain the final router sends to each expert."""
        rows = np.r_[run.samples.rows(run.domains, "validation"), run.samples.rows(run.domains, "test")]
        held = run.dataset.table.iloc[rows].rename(columns={"domain": "test_domain"})
        held = held.assign(expert=self.choose(run.samples.embeddings.of_images(rows)))
        routes = held.groupby(["split", "test_domain", "expert"]).size().reset_index(name="images")
        return super().tables(run) | {"routes.csv": routes}
