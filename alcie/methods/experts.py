"""One set of trained weights for each domain, and a router that is never told the domain (as in MR-LoRA, 2025)."""

from collections.abc import Callable
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote

import numpy as np
import pandas as pd
from torch import Tensor

from alcie.memory.selection import Log
from alcie.methods import router
from alcie.methods.arguments import number
from alcie.methods.passes import filed, under
from alcie.methods.replay import Replay
from alcie.models.weights import set_weights, trained_weights
from alcie.training.method import Result

if TYPE_CHECKING:
    from alcie.training.model import Model
    from alcie.training.run import Run

STARTS = ("nearest", "previous", "fresh")


def _key(part: str, domain: str) -> str:
    return f"{part}/{quote(domain, safe='')}"  # A domain's name may hold a slash.


class Experts(Replay):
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

    def remove(self, domain: str) -> None:
        """Drop an expert, and leave the router as if it had never seen that domain."""
        own = (f"{_key('expert', domain)}/", f"{_key('router', domain)}/")
        self.kept = {key: value for key, value in self.kept.items() if not f"{key}/".startswith(own)}

    def prepare(self, run: "Model") -> None:
        self._fresh = trained_weights(run.captioner) if self.start == "fresh" else {}

    def before_domain(self, run: "Run", domain: str) -> None:
        if domain in self.domains:
            set_weights(run.captioner, self.expert(domain), "of an expert")
        elif self.start == "fresh":
            set_weights(run.captioner, self._fresh, "of the fresh model")
        elif self.start == "nearest" and self.domains:
            chosen = self.choose(run.samples.embeddings.of_images(run.samples.rows([domain], "train")))
            set_weights(run.captioner, self.expert(pd.Series(chosen).mode()[0]), "of an expert")
        # With a memory too, an expert replays captions whose tokens it may never have met.
        run.captioner.extend_vocabulary(
            run.samples.all_tokens(np.array([row for row, *_ in run.buffer], int))
        )

    def after_domain(self, run: "Run", domain: str, log: Log) -> None:
        key, sums = (
            _key("router", domain),
            router.moments(run.samples.embeddings.of_images(np.unique(log.ids))),
        )
        self.kept[key] = sums + self.kept[key].cpu() if key in self.kept else sums
        self.kept |= filed(_key("expert", domain), trained_weights(run.captioner))

    def route(
        self,
        run: "Model",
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

    def tables(self, run: "Run") -> dict[str, pd.DataFrame]:
        """routes.csv: how many held-out images of each domain the final router sends to each expert."""
        rows = np.r_[run.samples.rows(run.domains, "validation"), run.samples.rows(run.domains, "test")]
        held = run.dataset.table.iloc[rows].rename(columns={"domain": "test_domain"})
        held = held.assign(expert=self.choose(run.samples.embeddings.of_images(rows)))
        routes = held.groupby(["split", "test_domain", "expert"]).size().reset_index(name="images")
        return super().tables(run) | {"routes.csv": routes}
