"""From a study's parameters to the settings of each run."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import pandas as pd

from alcie.base.errors import AlcieError
from alcie.base.plugins import import_own, is_import_path, name_of
from alcie.base.sources import send_by_value, source_digest
from alcie.base.validation import validate
from alcie.config.kinds import import_kind
from alcie.config.labelling import Labelling
from alcie.config.memory import METHOD_NAMES, STRATEGIES, Memory, Replay
from alcie.config.models import Decoding, Embedder, ModelSettings
from alcie.config.orders import derived_seed, run_folder
from alcie.config.schema import Evaluation, Models, Parameters, Strategy
from alcie.config.training import Training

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
    function: Callable[..., Any] | None = None
    """That selection itself, once it has been imported."""
    method: str = "replay"
    method_source: str | None = None
    method_class: Any = None
    """The same two for a user's own method."""
    order: int = 1
    """The number of its order of domains."""
    labelling: Labelling | None = None
    acquisition_source: str | None = None
    acquire: Callable[..., Any] | None = None
    """The same two for a user's own acquisition, which `labelling` only names."""

    @property
    def name(self) -> str:
        """The run's folder."""
        return run_folder(self.model_name, self.strategy, self.seed, self.order)

    @property
    def random_seed(self) -> int:
        """Where all its random numbers come from. A seed gives others in each order, so that orders are independent."""
        return self.seed if self.order == 1 else derived_seed(self.seed, self.order)

    @property
    def has_memory(self) -> bool:
        """Whether the run stores anything."""
        return self.selection not in MEMORYLESS

    def capacity(self, table: pd.DataFrame) -> int | None:
        """The buffer's capacity in samples, for a dataset with this table."""
        capacity = self.memory.capacity
        if isinstance(capacity, float):
            return max(1, int(capacity * (table["split"] == "train").sum()))
        return capacity

    def parameters(self) -> dict[str, Any]:
        """The manifest's record. A run with no memory does not depend on the memory's settings."""
        method = (
            {} if self.method == "replay" else {"method": self.method, "method_source": self.method_source}
        )
        labelling = self.labelling and {**dict(self.labelling), "source": self.acquisition_source}
        return {
            "model": self.model.model_dump(mode="json", exclude={"training"}),
            **{key: getattr(self, key).model_dump(mode="json") for key in MODEL_KEYS[1:]},
            "selection": self.selection,
            "source": self.source,
            "arguments": self.arguments,
            "memory": self.memory.model_dump(mode="json") if self.has_memory else None,
            "replay": self.replay.model_dump(mode="json") if self.has_memory else None,
            "embedder": self.embedder.model_dump(mode="json"),
            **method,
            **({"labelling": labelling} if labelling else {}),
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
        return all(chosen is None or own in chosen for chosen, own in pairs)


def stored_settings(manifest: dict[str, Any]) -> RunSettings:
    """The settings that a manifest records, with none of the code that they name: see `results/trust.py`."""
    stored, model = manifest["parameters"], manifest["model"]
    selection, method = stored["selection"], stored.get("method", "replay")
    for name, known in ((selection, tuple(STRATEGIES)), (method, METHOD_NAMES)):
        if name not in known and not is_import_path(name):
            raise AlcieError(f"The run's strategy has '{name}', which this ALCIE does not know")
    labelling = dict(stored.get("labelling") or {})
    source = labelling.pop("source", None)
    return RunSettings(
        model_name=model,
        strategy=manifest["strategy"],
        seed=manifest["seed"],
        model=validate(Models, {model: stored["model"]}).chosen()[model],
        training=validate(Training, stored["training"], "training"),
        decoding=validate(Decoding, stored["decoding"], "decoding"),
        evaluation=validate(Evaluation, stored["evaluation"], "evaluation"),
        selection=selection,
        arguments=stored["arguments"],
        memory=validate(Memory, stored["memory"] or {}, "memory"),
        replay=validate(Replay, stored["replay"] or {}, "replay"),
        embedder=validate(Embedder, stored["embedder"], "embedder"),
        source=stored["source"],
        method=method,
        method_source=stored.get("method_source"),
        order=manifest.get("order", 1),
        labelling=validate(Labelling, labelling, "labelling") if labelling else None,
        acquisition_source=source,
    )


@dataclass(frozen=True)
class _Part:
    """A selection or a method: a built-in name, or a user's own code with its digest."""

    name: str
    code: Any = None
    source: str | None = None

    @property
    def preset(self) -> dict[str, Any]:
        """The named strategy's choices; a user's own code has none."""
        return STRATEGIES.get(self.name, {})


def _part(given: Any, what: str) -> _Part:
    if isinstance(given, str) and not is_import_path(given):
        return _Part(given)
    code = import_own(given, what) if isinstance(given, str) else given
    send_by_value(code)
    return _Part(name_of(given), code, source_digest(code))


def _usual_selection(method: _Part) -> _Part:
    """What a method selects with if the strategy does not say."""
    if method.preset:
        return method
    return _Part(
        "random" if method.name == "replay" or getattr(method.code, "uses_memory", False) else "none"
    )


def _selection_and_method(strategy: Strategy) -> tuple[_Part, _Part]:
    """A strategy names either or both, and each implies the other."""
    if strategy.selection is None:
        method = _part(strategy.method or "replay", "method")
        return _usual_selection(method), method
    selection = _part(strategy.selection, "selection")
    if hasattr(selection.code, "after_domain"):  # A bare entry may be a method as well as a selection.
        return _usual_selection(selection), selection
    return selection, _part(strategy.method or selection.preset.get("method", "replay"), "method")


def _labelling_fields(parameters: Parameters, strategy: Strategy) -> dict[str, Any]:
    if strategy.labelling is None or not (given := dict(parameters.labelling or {}) | strategy.labelling):
        return {}
    labelling = validate(Labelling, given, f"strategies.{strategy.label}.labelling")
    own = _part(labelling.acquisition, "acquisition")
    named = labelling.model_copy(update={"acquisition": own.name})
    return {"labelling": named, "acquire": own.code, "acquisition_source": own.source}


def _strategy_fields(parameters: Parameters, strategy: Strategy) -> dict[str, Any]:
    selection, method = _selection_and_method(strategy)
    # A method brings its own way of replaying to any selection, and a selection its own buffer to any method.
    preset = {"replay": method.preset.get("replay", {})} | selection.preset
    groups = {
        key: validate(
            kind,
            dict(getattr(parameters, key)) | preset.get(key, {}) | getattr(strategy, key),
            f"strategies.{strategy.label}.{key}",
        )
        for key, kind in (("memory", Memory), ("replay", Replay))
    }
    return groups | {
        **_labelling_fields(parameters, strategy),
        "strategy": strategy.label,
        "arguments": strategy.arguments,
        "selection": preset.get("selection", selection.name),
        "function": selection.code,
        "source": selection.source,
        "method": method.name,
        "method_class": method.code,
        "method_source": method.source,
    }


def run_settings(parameters: Parameters) -> list[RunSettings]:
    """Every run of a study, with the user's own code that it names.

    Neighbours differ in model, seed or order, so side by side they share no first phase.
    """
    models = {name: import_kind(name, model) for name, model in parameters.models.chosen().items()}
    strategies = [_strategy_fields(parameters, strategy) for strategy in parameters.strategies]
    return [
        RunSettings(
            model_name=name,
            seed=seed,
            order=order,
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
        for order in range(1, parameters.order_count + 1)
        for seed in parameters.seeds
        for name, model in models.items()
    ]
