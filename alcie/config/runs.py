"""From a study's parameters to the settings of each run."""

import inspect
from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from alcie.base.errors import AlcieError
from alcie.base.plugins import DIGEST, find, import_own, name_of, send_by_value, source_digest
from alcie.base.validation import validate
from alcie.config.memory import STRATEGIES, Memory, Replay
from alcie.config.models import Decoding, Embedder, ModelSettings
from alcie.config.schema import Evaluation, Models, Parameters, Strategy
from alcie.config.training import Training
from alcie.data import Dataset
from alcie.memory.batch import Selection
from alcie.methods import METHODS

if TYPE_CHECKING:
    from alcie.training.method import Method

MEMORYLESS = ("none", "joint")
MODEL_KEYS = ("model", "training", "decoding", "evaluation")
"""The parameters that all runs of a model share; the others belong to the strategy."""


@dataclass(frozen=True)
class RunSettings:
    """Everything but the data that decides a run's result."""

    model_name: str
    strategy: str
    seed: int
    model: ModelSettings
    training: Training
    decoding: Decoding
    evaluation: Evaluation
    selection: str
    arguments: dict[str, Any]
    memory: Memory
    replay: Replay
    embedder: Embedder
    source: str | None = None
    """The digest of a user's own selection."""
    function: Selection | None = None
    """That selection itself."""
    method: str = "replay"
    method_source: str | None = None
    method_class: Any = None
    """The same two for a user's own method."""

    @property
    def name(self) -> str:
        """The run's folder."""
        return f"{self.model_name}-{self.strategy}-{self.seed}"

    @property
    def has_memory(self) -> bool:
        """Whether the run stores anything."""
        return self.selection not in MEMORYLESS

    def capacity(self, dataset: Dataset) -> int | None:
        """The buffer's capacity, in samples."""
        capacity = self.memory.capacity
        if isinstance(capacity, float):
            return max(1, int(capacity * (dataset.table["split"] == "train").sum()))
        return capacity

    def select(self) -> Selection:
        """The selection function."""
        from alcie.memory.strategies import SELECTIONS

        return self.function or SELECTIONS.get(self.selection) or import_own(self.selection, "selection")

    def _method(self) -> Any:
        return self.method_class or find(self.method, METHODS, "method")

    def _method_arguments(self) -> dict[str, Any]:
        if self.method == "replay":  # It has none, and importing it would import torch.
            return {}
        named = inspect.signature(self._method().__init__).parameters
        return {key: value for key, value in self.arguments.items() if key in named or not self.has_memory}

    def selection_arguments(self) -> dict[str, Any]:
        """The arguments that the method does not name."""
        taken = self._method_arguments()
        return {key: value for key, value in self.arguments.items() if key not in taken}

    def build_method(self) -> "Method":
        """A fresh method."""
        from alcie.training.method import Method

        kind, arguments = self._method(), self._method_arguments()
        if not (inspect.isclass(kind) and issubclass(kind, Method)):
            raise AlcieError(f"The method '{self.method}' must be a subclass of alcie.Method")
        try:
            method = kind(**arguments)
        except (TypeError, ValueError) as error:
            raise AlcieError(
                f"The method '{self.method}' refuses the arguments {arguments}: {error}"
            ) from error
        if not hasattr(method, "kept"):
            raise AlcieError(f"The method '{self.method}' must call super().__init__()")
        return method

    def check_method(self) -> None:
        """Refuse, before any training, a method that cannot be built or has no memory to use."""
        if self.method == "replay":
            return
        if self.build_method().uses_memory and not self.has_memory:
            raise AlcieError(
                f"The method '{self.method}' uses a memory, so its selection cannot be {self.selection}"
            )
        selects = inspect.signature(self.select()).parameters if self.has_memory else ()
        if both := self._method_arguments().keys() & selects:
            raise AlcieError(
                f"strategies.{self.strategy}: both its method and its selection take '{min(both)}'"
            )

    def check_sources(self) -> None:
        """Refuse a stored run whose own code has been edited since."""
        parts = (self.selection, self.source, self.select), (self.method, self.method_source, self._method)
        for name, digest, found in parts:
            if digest and digest.startswith(DIGEST) and source_digest(found()) != digest:
                raise AlcieError(f"The source of the strategy '{name}' has changed since the run was made")

    @property
    def shares_first_phase(self) -> bool:
        """Whether its first phase is that of the seed's other strategies."""
        return self.selection != "joint" and (self.method == "replay" or self._method().shares_first_phase)

    def parameters(self) -> dict[str, Any]:
        """The manifest's record. A run with no memory does not depend on the memory's settings."""
        return {
            "model": self.model.model_dump(mode="json", exclude={"training"}),
            **{key: getattr(self, key).model_dump(mode="json") for key in MODEL_KEYS[1:]},
            "selection": self.selection,
            "source": self.source,
            "arguments": self.arguments,
            "memory": self.memory.model_dump(mode="json") if self.has_memory else None,
            "replay": self.replay.model_dump(mode="json") if self.has_memory else None,
            "embedder": self.embedder.model_dump(mode="json"),
            **(
                {}
                if self.method == "replay"
                else {"method": self.method, "method_source": self.method_source}
            ),
        }


@dataclass(frozen=True)
class Choice:
    """Some of a study's runs. None stands for all."""

    models: Collection[str] | None = None
    strategies: Collection[str] | None = None
    seeds: Collection[int] | None = None

    def holds(self, settings: RunSettings) -> bool:
        """Whether a run is among them."""
        pairs = (
            (self.models, settings.model_name),
            (self.strategies, settings.strategy),
            (self.seeds, settings.seed),
        )
        return all(
            chosen is None or own in ([chosen] if isinstance(chosen, str | int) else chosen)
            for chosen, own in pairs
        )


def stored_settings(manifest: dict[str, Any]) -> RunSettings:
    """The settings that a manifest records. A parameter added since then takes its default."""
    stored, model = manifest["parameters"], manifest["model"]
    return RunSettings(
        model,
        manifest["strategy"],
        manifest["seed"],
        validate(Models, {model: stored["model"]}).chosen()[model],
        validate(Training, stored["training"]),
        validate(Decoding, stored["decoding"]),
        validate(Evaluation, stored["evaluation"]),
        stored["selection"],
        stored["arguments"],
        validate(Memory, stored["memory"] or {}),
        validate(Replay, stored["replay"] or {}),
        validate(Embedder, stored["embedder"]),
        stored["source"],
        method=stored.get("method", "replay"),
        method_source=stored.get("method_source"),
    )


def _own(given: Any, what: str) -> tuple[str, str, Any]:
    """A user's selection or method: its name, its digest, and the thing itself."""
    found = import_own(given, what) if isinstance(given, str) else given
    send_by_value(found)
    return name_of(given), source_digest(found), found


def _named(part: Any) -> dict[str, Any]:
    return STRATEGIES.get(part, {}) if isinstance(part, str) else {}


def _strategy_fields(parameters: Parameters, strategy: Strategy) -> dict[str, Any]:
    selection, method, fields = strategy.selection, strategy.method, dict[str, Any]()
    if selection is not None and not _named(selection):
        own = _own(selection, "selection")
        if hasattr(own[2], "after_domain"):  # A bare entry may be a method as well as a selection.
            selection, method = None, selection
        else:
            fields |= zip(("selection", "source", "function"), own, strict=True)
    fields["method"] = method or _named(selection).get("method", "replay")
    if not (isinstance(fields["method"], str) and fields["method"] in METHODS):
        fields |= zip(("method", "method_source", "method_class"), _own(method, "method"), strict=True)
    if selection is None:
        uses_memory = method == "replay" or getattr(fields.get("method_class"), "uses_memory", False)
        selection = method if _named(method) else "random" if uses_memory else "none"
    # A method brings its own way of replaying to any selection, and a selection its own buffer to any method.
    named = {"replay": _named(method).get("replay", {})} | _named(selection)
    for key, kind in (("memory", Memory), ("replay", Replay)):
        values = {**dict(getattr(parameters, key)), **named.get(key, {}), **getattr(strategy, key)}
        fields[key] = validate(kind, values, f"strategies.{strategy.label}.{key}")
    return {
        "strategy": strategy.label,
        "selection": named.get("selection"),
        "arguments": strategy.arguments,
    } | fields


def run_settings(parameters: Parameters) -> list[RunSettings]:
    """Every run of the study. Neighbours differ in model or seed, so side by side they share no first phase."""
    strategies = [_strategy_fields(parameters, strategy) for strategy in parameters.strategies]
    return [
        RunSettings(
            model_name=name,
            seed=seed,
            model=model,
            training=validate(
                Training, dict(parameters.training) | model.training, f"models.{name}.training"
            ),
            decoding=parameters.decoding,
            evaluation=parameters.evaluation,
            embedder=parameters.embedder,
            **strategy,
        )
        for strategy in strategies
        for seed in parameters.seeds
        for name, model in parameters.models.chosen().items()
    ]
