"""From a study's parameters to the recipe of each of its runs."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from alcie.base.plugins import import_own, send_by_value, source_digest
from alcie.base.validation import validate
from alcie.config.schema import Evaluation, Models, Parameters, Strategy
from alcie.config.training import Training
from alcie.data import Dataset
from alcie.memory.batch import Selection
from alcie.memory.settings import STRATEGIES, Memory, Replay
from alcie.models.settings import Decoding, Embedder, ModelSettings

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
        }


@dataclass(frozen=True)
class Choice:
    """Some of a study's runs. None stands for all."""

    models: Collection[str] | None = None
    strategies: Collection[str] | None = None
    seeds: Collection[int] | None = None

    def holds(self, recipe: RunSettings) -> bool:
        """Whether a run is among them."""
        pairs = (
            (self.models, recipe.model_name),
            (self.strategies, recipe.strategy),
            (self.seeds, recipe.seed),
        )
        return all(
            chosen is None or own in ([chosen] if isinstance(chosen, str | int) else chosen)
            for chosen, own in pairs
        )


def stored_settings(manifest: dict[str, Any]) -> RunSettings:
    """The recipe that a manifest records. A parameter added since then takes its default."""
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
    )


def _strategy_fields(parameters: Parameters, strategy: Strategy) -> dict[str, Any]:
    selection, where = strategy.selection, f"strategies.{strategy.label}"
    named = STRATEGIES.get(selection, {}) if isinstance(selection, str) else {}
    fields = {
        "strategy": strategy.label,
        "selection": named.get("selection"),
        "arguments": strategy.arguments,
    }
    if not named:
        function = import_own(selection, "selection") if isinstance(selection, str) else selection
        path = f"{function.__module__}:{getattr(function, '__qualname__', type(function).__name__)}"
        fields |= {"selection": selection if isinstance(selection, str) else path}
        fields |= {"source": source_digest(function), "function": function}
        send_by_value(function)
    for key, kind in (("memory", Memory), ("replay", Replay)):
        values = {**dict(getattr(parameters, key)), **named.get(key, {}), **getattr(strategy, key)}
        fields[key] = validate(kind, values, f"{where}.{key}")
    return fields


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
