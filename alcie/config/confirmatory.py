"""The comparisons that a study declares before it is run. docs/statistics.md gives their analysis."""

from collections.abc import Collection
from itertools import product
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from alcie.config.settings import Settings


class Confirmatory(Settings):
    """Which comparisons get a verdict, and how. Every other comparison is exploratory."""

    models: list[str] = Field(min_length=1)
    strategies: list[str] = Field(min_length=1)
    """Each is compared with the baseline, on each of the models."""
    baseline: str = "random"
    seeds: list[Annotated[int, Field(ge=0, lt=2**32)]] = Field(min_length=1)
    """There is no verdict until all of these are scored, and no other seed counts."""
    orders: PositiveInt | None = None
    """The same for the first so many orders of the domains. Null: all that the study has when it is declared."""
    metric: str = "rouge_l"
    """Its mean over the domains' test images, after the last domain."""
    margin: PositiveFloat = 0.01
    """The smallest gain that would matter."""
    test: Literal["paired_t"] = "paired_t"
    """Student's t on the paired differences, with a standard error that covers replicates and test products.

    Each comparison is tested twice: two-sided against zero, and one-sided against a gain of the margin.
    """
    correction: Literal["holm"] = "holm"
    """Over both tests of all comparisons together."""
    alpha: float = Field(default=0.05, gt=0, lt=0.5)
    """The largest chance that any verdict is false."""

    @model_validator(mode="after")
    def _each_once(self) -> Self:
        lists: list[list[Any]] = [self.models, [self.baseline, *self.strategies], self.seeds]
        if twice := [value for values in lists for value in values if values.count(value) > 1]:
            raise ValueError(f"'{twice[0]}' is listed twice")
        return self

    @property
    def tests(self) -> int:
        """The size of the family."""
        return 2 * len(self.models) * len(self.strategies)

    def runs(self) -> list[tuple[str, str, int, int]]:
        """The model, strategy, seed and order of every run that the verdicts need."""
        labels, orders = [self.baseline, *self.strategies], range(1, (self.orders or 1) + 1)
        every = product(orders, self.seeds, self.models, labels)
        return [(model, label, seed, order) for order, seed, model, label in every]

    def check_within(self, orders: int, **study: Collection[Any]) -> None:
        """Refuse a declaration that the study's `models`, `strategies`, `seeds` and `metrics` cannot meet."""
        if (declared := self.orders or orders) > orders:
            raise ValueError(f"confirmatory names {declared} orders, but the study has {orders}")
        if declared == len(self.seeds) == 1:
            raise ValueError("confirmatory.seeds must name at least 2, unless there are several orders")
        named: dict[str, list[Any]] = {
            "models": self.models,
            "strategies": [self.baseline, *self.strategies],
            "seeds": self.seeds,
            "metrics": [self.metric],
        }
        for key, values in named.items():
            if absent := [value for value in values if value not in study[key]]:
                raise ValueError(
                    f"confirmatory names '{absent[0]}', which {key} lacks. To run a part of the study, use "
                    "--model, --strategy or --seed; to run another study, --set confirmatory=null"
                )
