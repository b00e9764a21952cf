"""The parameters of the episodic memory, and the named strategies."""

from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, PositiveInt, field_validator

from alcie.config.settings import Settings


class Memory(Settings):
    """What is stored."""

    capacity: Annotated[int, Field(gt=0, strict=True)] | Annotated[float, Field(gt=0, lt=1)] | None = 10_000
    """Samples in the buffer (4.9); below 1, a share of the training data. Null: no limit and no deletion."""
    policy: Literal["proportional", "balanced"] = "proportional"
    """How a new domain gets room: by deleting from all (4.15-4.17), or by evicting from the largest."""
    scope: Literal["batch", "domain"] = "batch"
    """Select from each training batch, or once from the whole domain."""
    per_batch: PositiveInt | None = None
    """Samples that selection picks from a batch. Null: half of it."""

    @field_validator("capacity", mode="before")
    @classmethod
    def _quoted_count(cls, capacity: Any) -> Any:
        """The count is strict, so that 1.0 is refused and not taken for one sample; but it may be in quotes."""
        return int(capacity) if isinstance(capacity, str) and capacity.isdecimal() else capacity


class Replay(Settings):
    """How stored samples return to training."""

    mode: Literal["periodic", "pooled"] = "periodic"
    """A separate pass now and then (4.13), or a few samples pooled into every batch's loss."""
    every: PositiveInt = 200
    """Periodic: training samples between replays."""
    per_domain: PositiveInt = 1
    """Periodic: samples from each earlier domain (4.14)."""
    weight: NonNegativeFloat = 1.0
    """Periodic: the weight of the replay loss (4.18)."""
    share: float = Field(default=0.25, gt=0, le=4)
    """Pooled: replayed samples as a share of the batch size."""
    ramp: float = Field(default=0, ge=0, le=4)
    """Pooled: replay grows with a phase's progress to this power, and `share` is its mean. 0 is even."""
    keep_last: bool = False
    """End a phase that replays with its last epoch. The new domain's validation loss cannot see forgetting."""


_WHOLE = {"scope": "domain"}


def _steady(weight: float) -> dict[str, Any]:
    """A uniform sample of each domain, and one sample of each earlier domain with every batch."""
    return {
        "selection": "reservoir",
        "memory": {"policy": "balanced", **_WHOLE},
        "replay": {"mode": "periodic", "every": 1, "weight": weight, "keep_last": True},
    }


STRATEGIES: dict[str, dict[str, Any]] = {
    "none": {"selection": "none"},
    "random": {"selection": "random"},
    "random_unbounded": {"selection": "random", "memory": {"capacity": None}},
    "uncertainty": {"selection": "uncertainty"},
    "diversity": {"selection": "diversity"},
    "hybrid": {"selection": "hybrid"},
    "joint": {"selection": "joint"},
    "balanced_replay": {
        "selection": "reservoir",
        "memory": {"policy": "balanced", **_WHOLE},
        "replay": {"mode": "pooled"},
    },
    "ramped_replay": {
        "selection": "reservoir",
        "memory": {"policy": "balanced", **_WHOLE},
        "replay": {"mode": "pooled", "share": 0.5, "ramp": 3, "keep_last": True},
    },
    "steady_replay": _steady(0.75),
    "reservoir": {"selection": "reservoir", "memory": _WHOLE},
    "herding": {"selection": "herding", "memory": _WHOLE},
    "typical": {"selection": "typical", "memory": _WHOLE},
    "uncertainty_whole": {"selection": "uncertainty", "memory": _WHOLE},
    "diversity_whole": {"selection": "diversity", "memory": _WHOLE},
    "hybrid_whole": {"selection": "hybrid", "memory": _WHOLE},
    "ewc": {"method": "ewc", "selection": "none"},
    "lwf": {"method": "lwf", "selection": "none"},
    "derpp": {"method": "derpp", **_steady(0.5)},
    "agem": {"method": "agem", **_steady(1)},
    "mir": {"method": "mir", **_steady(1)},
    "merge": {"method": "merge", "selection": "none"},
    "experts": {"method": "experts", "selection": "none"},
}
"""Each name's method and selection, and its overrides of `memory` and `replay`. `none` and `joint` store nothing."""

METHOD_NAMES = tuple(dict.fromkeys(named.get("method", "replay") for named in STRATEGIES.values()))
THESIS_STRATEGIES = ("none", "random", "random_unbounded", "uncertainty", "diversity", "hybrid")
