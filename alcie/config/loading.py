"""Reading parameters: from a file or profile, from overrides, and from a notebook."""

import ast
import difflib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from alcie.base.bundled import bundled
from alcie.base.errors import AlcieError
from alcie.base.plugins import look_beside
from alcie.base.validation import validate
from alcie.config.kinds import import_kind
from alcie.config.runs import Choice, run_settings
from alcie.config.schema import Listed, Models, Parameters, Strategy
from alcie.config.yaml_values import parse

MOST_BYTES = 1_000_000


def parse_assignments(assignments: list[str]) -> dict[str, Any]:
    """`--set KEY=VALUE` arguments as overrides."""
    overrides = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise AlcieError(f"--set takes KEY=VALUE, not '{assignment}'")
        overrides[key.strip()] = parse(value, f"--set {key}")
    return overrides


def _read(source: str | Path, extending: tuple[Path, ...] = ()) -> dict[str, Any]:
    profiles = {path.stem: path for path in sorted(bundled("parameters").glob("*.yaml"))}
    named = extending[-1].parent / source if extending else Path(source)
    path = named if named.is_file() else profiles.get(str(source))
    if path is None:
        close = difflib.get_close_matches(str(source), profiles, n=1) or profiles
        raise AlcieError(f"'{source}' is neither a parameter file nor a profile ({', '.join(close)})")
    if path.stat().st_size > MOST_BYTES:
        raise AlcieError(f"{source} is over {MOST_BYTES:,} bytes, the limit for a parameter file")
    values = parse(path.read_bytes(), str(source))
    if not isinstance(values, dict):
        raise AlcieError(f"{source} must hold `key: value` lines")
    if path.resolve() in extending:
        raise AlcieError(f"{source} extends itself")
    values = {"name": path.stem, "out": Path("results") / path.stem, **values}
    if (parent := values.pop("extends", None)) is not None:
        base = _read(str(parent), (*extending, path.resolve()))
        look_beside(path)
        return _apply(base, _dotted(values, base))
    look_beside(path)
    return values


def _dotted(values: Mapping[str, Any], base: Any, prefix: str = "") -> dict[str, Any]:
    """Nested values as overrides of `base`, so that a group changes only the keys that it names."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        inner = dict(base).get(key) if isinstance(base, dict | BaseModel) else None
        # Their keys are names, not settings.
        whole = f"{prefix}{key}" == "data.domains" or prefix == "sweeps." or (key, value) == ("sweeps", {})
        if isinstance(value, dict) and isinstance(inner, dict | BaseModel) and not whole:
            flat |= _dotted(value, inner, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def _override(values: Any, keys: list[str], value: Any, whole: str) -> Any:
    if not keys:
        return value
    if isinstance(values, BaseModel):
        values = dict(values)
    if not isinstance(values, dict | None):
        raise AlcieError(f"'{whole}' cannot be set by itself; set the whole value that holds it")
    values = values or {}
    return {**values, keys[0]: _override(values.get(keys[0]), keys[1:], value, whole)}


def load_parameters(
    source: str | Path | Parameters, overrides: Mapping[str, Any] | None = None
) -> Parameters:
    """Parameters from a YAML file, a bundled profile's name, or other parameters.

    `overrides` has dotted keys, as `--set` does: `{"memory.capacity": 100, "out": "results/small"}`.
    Code that they name as `file.py:Name` is imported.
    """
    values = dict(_with_own_kinds(source)) if isinstance(source, Parameters) else _read(source)
    return _resolve(values, overrides or {})


def _with_own_kinds(parameters: Parameters) -> Parameters:
    """A user's own kinds of captioner check their entries, and add their defaults."""
    models = {label: model and import_kind(label, model) for label, model in parameters.models}
    return parameters.model_copy(update={"models": validate(Models, models, "models")})


def _for_every_model(values: dict[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """An override of `training` must beat the models' own settings, or it would do nothing in silence."""
    keys = {key.split(".")[1] for key in overrides if key.startswith("training.")}
    if isinstance(overrides.get("training"), dict):
        keys |= overrides["training"].keys()
    if keys:
        for name, model in validate(Models, values.get("models", {}), "models").chosen().items():
            own = import_kind(name, model).training
            kept = {key: value for key, value in own.items() if key not in keys}
            values = _override(values, ["models", name, "training"], kept, "training")
    return values


def _apply(values: dict[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    values = _for_every_model(values, overrides)
    for key, value in overrides.items():
        values = _override(values, key.split("."), value, key)
    return values


def _resolve(values: dict[str, Any], overrides: Mapping[str, Any]) -> Parameters:
    parameters = _with_own_kinds(validate(Parameters, _apply(values, overrides)))
    run_settings(parameters)  # Each model's and each strategy's overrides must be valid too.
    sweep_studies(parameters)
    return parameters


def _several(given: Any) -> list[Any] | None:
    return [given] if isinstance(given, str | int) else None if given is None else list(given)


def widen(
    parameters: Parameters,
    models: str | Collection[str] | None,
    strategies: str | Collection[str] | None,
    seeds: int | Collection[int] | None,
) -> tuple[Parameters, Choice]:
    """The runs that `--model`, `--strategy` and `--seed` name. A strategy or seed that is not listed is added."""
    chosen, (models, strategies, seeds) = (
        parameters.models.chosen(),
        map(_several, (models, strategies, seeds)),
    )
    known = {label.lower(): label for label in chosen}
    models = models and [known.get(model.lower(), model) for model in models]
    if unknown := [model for model in models or () if model not in chosen]:
        raise AlcieError(f"The parameters have no model '{unknown[0]}', only {', '.join(chosen)}")
    listed, labels = {strategy.label.lower(): strategy for strategy in parameters.strategies}, []
    for name in strategies or ():
        strategy = listed.get(name.lower()) or validate(Strategy, name, "--strategy")
        labels.append(listed.setdefault(strategy.label.lower(), strategy).label)
    more = {
        "strategies": list(listed.values()),
        "seeds": list(dict.fromkeys([*parameters.seeds, *(seeds or ())])),
    }
    return load_parameters(parameters, more), Choice(models, strategies and labels, seeds)


def _swept_strategies(parameters: Parameters, name: str) -> list[Strategy]:
    listed = {strategy.label.lower(): strategy for strategy in parameters.strategies}
    given = parameters.sweeps[name].strategies or parameters.strategies
    if unknown := [own.label for own in given if isinstance(own, Listed) and own.label.lower() not in listed]:
        raise AlcieError(
            f"sweeps.{name}.strategies: unknown strategy '{unknown[0]}'; use a built-in one, an import path, or "
            f"one of the study's: {', '.join(own.label for own in parameters.strategies)}"
        )
    return [listed[own.label.lower()] if isinstance(own, Listed) else own for own in given]


def sweep_studies(parameters: Parameters) -> list[Parameters]:
    """A study for each value of each sweep, in its own sub-folder."""
    studies = []
    for name, sweep in parameters.sweeps.items():
        models = parameters.models.chosen()
        if unknown := set(sweep.models or ()) - dict(parameters.models).keys():
            raise AlcieError(f"sweeps.{name}.models: unknown model '{min(unknown)}'")
        declared = sweep.confirmatory
        base: dict[str, Any] = {
            **dict(parameters),
            "sweeps": {},
            "confirmatory": declared and dict(declared) | {"alpha": declared.alpha / len(sweep.values)},
            "models": {model: models[model] for model in sweep.models or models if model in models},
            "strategies": _swept_strategies(parameters, name),
            "seeds": sweep.seeds or parameters.seeds,
        }
        absent = tuple(f"models.{model}." for model, _ in parameters.models if model not in base["models"])
        for value, given in sweep.values.items() if base["models"] else ():
            overrides = {key: setting for key, setting in given.items() if not key.startswith(absent)}
            try:
                studies.append(_resolve(base | {"out": parameters.out / "sweeps" / name / value}, overrides))
            except AlcieError as error:
                raise AlcieError(f"sweeps.{name}.values.{value}: {error}") from None
    return studies


def _injected(namespace: Mapping[str, Any]) -> dict[str, Any]:
    """The values in the cell that papermill added to a notebook."""
    cells = [cell for cell in namespace.get("In", ()) if cell.startswith("# Parameters\n")]
    assignments = [
        node for cell in cells[-1:] for node in ast.parse(cell).body if isinstance(node, ast.Assign)
    ]
    return {ast.unparse(node.targets[0]): ast.literal_eval(node.value) for node in assignments}


def notebook_parameters(namespace: Mapping[str, Any]) -> Parameters | None:
    """A notebook's parameters, from its `globals()`: its own `profile` and `out`, or what papermill injected.

    None means that there is nothing to train: the notebook names a finished `study`, or has no profile and was given
    nothing. A group, as in `-y "data: {path: X}"`, changes only the keys that it names. papermill only warns about a
    name that it does not know; here that is an error.
    """
    if namespace.get("study"):
        return None
    injected = {
        key: value
        for key, value in _injected(namespace).items()
        if value or key not in ("study", "profile", "out")
    }
    if not injected:
        profile, out = namespace.get("profile"), namespace.get("out")
        return load_parameters(profile, {"out": out} if out else {}) if profile else None
    if injected.keys() & {"models", "published"} and not injected.keys() & {"profile", "extends"}:
        # A whole file came with -f.
        return _resolve(injected, {})
    profile = injected.pop("profile", namespace.get("profile")) or "quick"
    if "name" in injected and "extends" in injected:
        injected.setdefault("out", Path("results") / injected["name"])
    base = _read(injected.pop("extends", profile))
    return _resolve(base, _dotted(injected, base))
