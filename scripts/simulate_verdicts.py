"""How often are declared verdicts false, and is their power what a dry run says? All numbers are simulated.

python scripts/simulate_verdicts.py STUDIES
"""

import gc
import sys
from dataclasses import dataclass

import numpy as np
import pandas as pd

from alcie.metrics.power import POWER, detectable, power
from alcie.metrics.statistics import Decision, Spread, decide, paired_difference

MARGIN, ALPHA, DOMAINS = 0.01, 0.05, 6


@dataclass(frozen=True)
class World:
    """A study's size, and the standard deviations of one strategy's scores."""

    seeds: int
    products: int
    by_seed: float
    by_product: float
    noise: float

    @property
    def spread(self) -> Spread:
        """The true spread of a difference between two strategies."""
        by_seed = self.by_seed**2 + self.noise**2 / self.products
        return Spread(2 * by_seed, 2 * self.by_product**2 / self.products, self.products - DOMAINS)

    def study(self, effects: list[float], generator: np.random.Generator) -> list[Decision]:
        """One study's decisions. Its comparisons share their baseline's runs, as real ones do."""
        arms, products = len(effects) + 1, np.arange(self.products)
        scores = generator.normal(0, self.noise, (arms, self.products, self.seeds))
        scores += generator.normal(0, self.by_seed, (arms, 1, self.seeds))
        scores += generator.normal(0, self.by_product, (arms, self.products, 1))
        index = pd.MultiIndex.from_arrays([products % DOMAINS, products], names=["test_domain", "product"])
        tables = [
            pd.DataFrame(own - scores[-1] + effect, index)
            for own, effect in zip(scores, effects, strict=False)
        ]
        return decide([paired_difference(table) for table in tables], MARGIN, ALPHA)


def is_false(said: Decision, effect: float) -> bool:
    """Whether either of a decision's answers contradicts the true difference."""
    wrong = {"better": effect <= 0, "worse": effect >= 0, "undecided": False}
    return wrong[said.verdict] or (said.gain_ruled_out and effect >= MARGIN)


def false_rate(world: World, effects: list[float], studies: int) -> float:
    """The share of studies with any false verdict."""
    generator = np.random.default_rng(0)
    return float(
        np.mean([any(map(is_false, world.study(effects, generator), effects)) for _ in range(studies)])
    )


def powers(world: World, comparisons: int, studies: int) -> dict[str, tuple[float, float]]:
    """What a dry run says and what happens, for the first comparison while the others are undecidable."""
    generator, tail = np.random.default_rng(1), ALPHA / (2 * comparisons)
    smallest, others = detectable(world.spread, world.seeds, tail / 2), [MARGIN / 2] * (comparisons - 1)
    found = [world.study([smallest, *others], generator)[0].verdict == "better" for _ in range(studies)]
    ruled_out = [world.study([0, *others], generator)[0].gain_ruled_out for _ in range(studies)]
    return {
        f"detects {smallest:.3f}": (POWER, float(np.mean(found))),
        "rules out the margin": (power(world.spread, world.seeds, MARGIN, tail), float(np.mean(ruled_out))),
    }


WORLDS = {
    "seeds and products vary": World(9, 480, 0.01, 0.06, 0.1),
    "only seeds vary": World(9, 480, 0.005, 0, 0.02),
}
EFFECTS = {
    "all tie": [0.0] * 4,
    "all at the margin": [MARGIN] * 4,
    "three lose, one at the margin": [-0.1, -0.1, -0.1, MARGIN],
}

if __name__ == "__main__":
    if len(sys.argv) != 2 or not sys.argv[1].isdecimal() or not (count := int(sys.argv[1])):
        sys.exit(__doc__)
    gc.collect = lambda generation=2: 0  # statsmodels collects after every correction: most of the time.
    for name, world in WORLDS.items():
        print(name)
        for case, effects in EFFECTS.items():
            print(f"  {case}: any false verdict in {false_rate(world, effects, count):.1%}", flush=True)
        for what, (said, seen) in powers(world, 4, count).items():
            print(f"  {what}: said {said:.0%}, simulated {seen:.0%}", flush=True)
