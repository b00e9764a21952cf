"""The parameters of a study, typed and validated."""

import os
import re
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveInt,
    SerializeAsAny,
    field_validator,
    model_validator,
)

from alcie.base.frames import is_frame, table_file
from alcie.base.plugins import is_import_path, last_name
from alcie.config.confirmatory import Confirmatory
from alcie.config.data import Data
from alcie.config.kinds import model_settings
from alcie.config.labelling import Labelling
from alcie.config.memory import METHOD_NAMES, STRATEGIES, THESIS_STRATEGIES, Memory, Replay
from alcie.config.metrics import METRICS, BertScore, ClipScore, Metrics, metric_name
from alcie.config.models import Decoding, Embedder, ModelSettings
from alcie.config.orders import Orders
from alcie.config.settings import Settings
from alcie.config.training import Training


def _distinct(values: list[Any]) -> list[Any]:
    names = [str(getattr(value, "label", value)).lower() for value in values]
    if twice := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"'{twice[0]}' is listed twice")
    return values


def check_label(label: str, signs: str = "_.+-") -> str:
    """Labels become folder names."""
    if not re.fullmatch(rf"[A-Za-z0-9][A-Za-z0-9{signs}]{{0,59}}", str(label)):
        raise ValueError(
            f"the label '{label!s:.80}' names a folder, so it must start with a letter or digit, "
            f"and hold at most 60 ASCII letters, digits and {' '.join(signs)}"
        )
    return label


Label = Annotated[str, AfterValidator(check_label)]
Seeds = Annotated[list[Annotated[int, Field(ge=0, lt=2**32)]], Field(min_length=1), AfterValidator(_distinct)]


class Models(Settings):
    """The captioners of a study, by label. Null leaves one out."""

    model_config = ConfigDict(extra="allow")

    blip2: SerializeAsAny[ModelSettings] | None = None
    ofa: SerializeAsAny[ModelSettings] | None = None

    @model_validator(mode="before")
    @classmethod
    def _by_kind(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        for label in _distinct(list(given)):
            check_label(label, "_+-")  # A full stop would break dotted keys.
        return {label: None if own is None else model_settings(label, own) for label, own in given.items()}

    def chosen(self) -> dict[str, ModelSettings]:
        """The settings of each model that takes part, by label."""
        return {label: settings for label, settings in self if settings is not None}


class Strategy(Settings):
    """A method, with a way to fill and replay the memory. In a parameter file, a bare name stands for itself."""

    label: Label
    """Its name in all outputs."""
    selection: str | Callable[..., Any] | None = None
    """A strategy's name, an import path (`file.py:function`) or, in Python, the function. Null: the method's own."""
    method: str | Callable[..., Any] | None = None
    """A method's name, an import path or, in Python, the class. Null: the named strategy's, or else replay."""
    arguments: dict[str, Any] = {}
    """Keyword arguments: the method takes those that it names, and the selection the rest."""
    memory: dict[str, Any] = {}
    """Overrides of `memory`."""
    replay: dict[str, Any] = {}
    """Overrides of `replay`."""
    labelling: dict[str, Any] | None = {}
    """Overrides of `labelling`. Null: it reads every caption."""

    @model_validator(mode="before")
    @classmethod
    def _expand(cls, given: Any) -> Any:
        if isinstance(given, str) or callable(given):
            given = {"selection": given}
        if not isinstance(given, dict):
            return given
        method = _built_in(given.get("method"), METHOD_NAMES, "method")
        selection = given.get("selection", None if method else given.get("label"))
        selection = _built_in(selection, STRATEGIES, "strategy")
        names = [last_name(part) for part in (method, selection) if part not in (None, "replay")]
        return {"label": "_".join(names) or "replay", **given, "selection": selection, "method": method}

    @model_validator(mode="after")
    def _label_is_honest(self) -> Self:
        if self.label in STRATEGIES and {self.selection, self.method} - {None, "replay"} != {self.label}:
            raise ValueError(f"the label '{self.label}' belongs to a built-in strategy; choose another")
        return self


def _built_in(name: Any, known: Collection[str], what: str) -> Any:
    if not isinstance(name, str) or is_import_path(name):
        return name
    if name.lower() not in known:
        raise ValueError(f"unknown {what} '{name}'; use {', '.join(known)} or an import path")
    return name.lower()


class Listed(Strategy):
    """In a sweep, a label that stands for the study's own strategy."""


def _label_as_listed(given: Any) -> Any:
    own = isinstance(given, str) and not is_import_path(given) and given.lower() not in STRATEGIES
    return Listed(label=given, selection=None) if own else given


class Evaluation(Settings):
    """What is captioned after each phase."""

    all_domains: bool = False
    """Also caption the domains still to come, and all of them before any training: FWT needs this."""
    validation: bool = True
    """Caption the validation images as well as the test images."""
    untrained: bool = False
    """Caption every domain before any training, as `all_domains` does."""
    every_phase: bool = True
    """False captions after the last domain alone, which gives the final scores but no measure of forgetting."""

    @property
    def before_training(self) -> bool:
        """Whether the untrained model is captioned."""
        return self.untrained or self.all_domains


class Launcher(Settings):
    """How runs go side by side. No part of a run's identity."""

    kind: Literal["local", "slurm"] = "local"
    workers: PositiveInt | None = None
    """At most this many runs at once. Null: one for each GPU or group of `threads` cores; on Slurm, no cap."""
    threads: PositiveInt | None = None
    """Cores for each run. Null: all that the process may use, shared among the workers; on Slurm, 4."""
    partition: str | None = None
    account: str | None = None
    constraint: str | None = None
    """Slurm: the features that a node must have, such as `a100|h100`."""
    qos: str | None = None
    """Slurm: the quality of service."""
    gpus: int = Field(default=0, ge=0, le=1)
    """Slurm: GPUs for each run, which uses one device."""
    minutes: PositiveInt = 240
    """Slurm: wall time. A run that needs more is requeued, and resumes."""
    memory_gb: PositiveInt | None = None
    """Slurm: memory for each run."""


class Sweep(Settings):
    """One ablation: a small study for each value."""

    values: dict[Label, dict[str, Any]] = Field(min_length=1)
    """A folder name for each value, with its overrides by dotted key."""
    models: list[str] | None = None
    strategies: (
        Annotated[list[Annotated[Strategy, BeforeValidator(_label_as_listed)]], AfterValidator(_distinct)]
        | None
    ) = None
    seeds: Seeds | None = None
    """Null, for these three: as in the study."""
    confirmatory: Confirmatory | None = None
    """Comparisons that are declared at every value. The values share its `alpha` equally."""


def _default_cache() -> Path:
    return Path(os.environ.get("ALCIE_CACHE") or Path.home() / ".cache" / "alcie")


class Parameters(Settings):
    """A whole study: every model, with every strategy, for every seed and order."""

    name: str = "study"
    out: Path = Field(default_factory=lambda given: Path("results") / given.get("name", "study"))
    """The folder of results."""
    published: bool = False
    """Draw the thesis's printed numbers, and train nothing."""
    data: Data = Data()
    models: Models = Models()
    strategies: Annotated[list[Strategy], Field(min_length=1), AfterValidator(_distinct)] = Field(
        default=list(THESIS_STRATEGIES), validate_default=True
    )
    seeds: Seeds = [42]
    orders: Orders = 1
    """So many orders of the domains, of which the first is the data's own and the rest are drawn. Or their lists."""
    confirmatory: Confirmatory | None = None
    """The comparisons that get a verdict, declared before their runs."""
    pilot: Path | None = None
    """An earlier study's folder, from whose spread a dry run says what the seeds can show."""
    training: Training = Training()
    decoding: Decoding = Decoding()
    evaluation: Evaluation = Evaluation()
    memory: Memory = Memory()
    replay: Replay = Replay()
    labelling: Labelling | None = None
    """Active learning. Null: every caption is read."""
    embedder: Embedder = Embedder()
    metrics: Metrics = list(METRICS)
    """Names, and your own as `file.py:name` or, in Python, the function."""
    bertscore: BertScore = BertScore()
    clipscore: ClipScore = ClipScore()
    sweeps: dict[Label, Sweep] = {}
    """Null leaves one out, or all."""
    keep_images: bool = True
    """Whether a run holds copies of its stored and held-out images. False: it only notes where they lie."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    cache: Path | None = Field(default_factory=_default_cache)
    """The folder of cached features and embeddings. Null turns the cache off."""
    checkpoint_seconds: NonNegativeFloat = 300
    """Time between checkpoints."""
    launcher: Launcher = Launcher()
    tracker: Literal["tensorboard", "wandb", "mlflow"] | None = None
    """Where losses, scores and sample captions are also sent."""

    @field_validator("cache", mode="before")
    @classmethod
    def _off_is_null(cls, cache: Any) -> Any:
        return None if str(cache).lower() in ("off", "no", "false", "none") else cache

    @classmethod
    def file_of(cls, table: Any, given: Mapping[str, Any]) -> Path:
        """A table's path. One in memory gets a file in the cache that the `given` parameters name."""
        return table_file(table, cls._off_is_null(given.get("cache", _default_cache())))

    @model_validator(mode="before")
    @classmethod
    def _table_in_memory(cls, given: Any) -> Any:
        data = given.get("data") if isinstance(given, dict) else None
        data = {"path": data} if is_frame(data) else data
        if isinstance(data, dict) and is_frame(data.get("path")):
            return given | {"data": data | {"path": cls.file_of(data["path"], given)}}
        return given

    @field_validator("sweeps", mode="before")
    @classmethod
    def _null_is_left_out(cls, sweeps: Any) -> Any:
        if isinstance(sweeps, dict | None):
            return {name: sweep for name, sweep in (sweeps or {}).items() if sweep is not None}
        return sweeps

    @property
    def order_count(self) -> int:
        """In how many orders the domains are learned."""
        return self.orders if isinstance(self.orders, int) else len(self.orders)

    @property
    def declared(self) -> Confirmatory | None:
        """`confirmatory`, with its orders settled."""
        own = self.confirmatory
        return own and own.model_copy(update={"orders": own.orders or self.order_count})

    @field_validator("out", "cache", "pilot")
    @classmethod
    def _expand_home(cls, path: Path | None) -> Path | None:
        return path and path.expanduser()

    @model_validator(mode="after")
    def _has_a_model(self) -> Self:
        if not self.published and not self.models.chosen():
            raise ValueError(
                "models must hold at least one; `ofa: {}` takes the defaults, and null leaves one out"
            )
        return self

    @model_validator(mode="after")
    def _can_confirm(self) -> Self:
        if self.confirmatory:
            labels = [strategy.label for strategy in self.strategies]
            metrics = [metric_name(metric) for metric in self.metrics]
            self.confirmatory.check_within(
                self.order_count,
                models=self.models.chosen(),
                strategies=labels,
                seeds=self.seeds,
                metrics=metrics,
            )
        return self
