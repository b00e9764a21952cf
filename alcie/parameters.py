"""Reading parameters: from a file or profile, from overrides, and from a notebook."""

import ast
import difflib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel

from alcie.bundled import bundled
from alcie.config import Parameters, Strategy
from alcie.errors import AlcieError
from alcie.memory.plugins import look_beside
from alcie.recipes import Choice, recipes
from alcie.validation import validate

MOST_BYTES = 1_000_000


class _Loader(yaml.SafeLoader):
    """YAML's own loader lets the later of two equal keys win in silence."""

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        problem=f"'{key.value}' is set twice", problem_mark=key.start_mark
                    )
                seen.add(key.value)
                if key.tag != "tag:yaml.org,2002:merge":
                    key.tag = "tag:yaml.org,2002:str"  # A domain may be called 2024, or `no`.
        return super().construct_mapping(node, deep)


def _scalar(loader: Any, node: Any) -> Any:
    """YAML 1.1 reads the category 010 as eight, `no` as false, and 2024-01-01 as a date.

    Here they stay text, which a key that takes a number or a truth value then converts.
    """
    if node.tag.endswith("int") and not re.match(r"0\d", node.value):
        return loader.construct_yaml_int(node)
    return {"true": True, "false": False}.get(node.value.lower(), node.value)


for _kind in ("int", "bool", "timestamp"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_kind}", _scalar)


def _parse(text: bytes | str, where: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise AlcieError(f"{where}{line}: {error.problem}") from None
    except yaml.YAMLError as error:
        raise AlcieError(f"{where} is not UTF-8 text: {str(error).splitlines()[0]}") from None


def parse_assignments(assignments: list[str]) -> dict[str, Any]:
    """`--set KEY=VALUE` arguments as overrides."""
    overrides = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise AlcieError(f"--set takes KEY=VALUE, not '{assignment}'")
        overrides[key.strip()] = _parse(value, f"--set {key}")
    return overrides


def _read(source: str | Path) -> dict[str, Any]:
    profiles = {path.stem: path for path in sorted(bundled("parameters").glob("*.yaml"))}
    path = Path(source) if Path(source).is_file() else profiles.get(str(source))
    if path is None:
        close = difflib.get_close_matches(str(source), profiles, n=1) or profiles
        raise AlcieError(f"'{source}' is neither a parameter file nor a profile ({', '.join(close)})")
    if path.stat().st_size > MOST_BYTES:
        raise AlcieError(f"{source} is over {MOST_BYTES:,} bytes, the limit for a parameter file")
    values = _parse(path.read_bytes(), str(source))
    if not isinstance(values, dict):
        raise AlcieError(f"{source} must hold `key: value` lines")
    look_beside(path)
    return {"name": path.stem, "out": Path("results") / path.stem, **values}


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
    """
    return _resolve(dict(source) if isinstance(source, Parameters) else _read(source), overrides or {})


def _resolve(values: dict[str, Any], overrides: Mapping[str, Any]) -> Parameters:
    for key, value in overrides.items():
        values = _override(values, key.split("."), value, key)
    parameters = validate(Parameters, values)
    recipes(parameters)  # Each model's and each strategy's overrides must be valid too.
    sweep_studies(parameters)
    return parameters


def widen(
    parameters: Parameters, models: list[str] | None, strategies: list[str] | None, seeds: list[int] | None
) -> tuple[Parameters, Choice]:
    """The runs that `--model`, `--strategy` and `--seed` name. A strategy or seed that is not listed is added."""
    chosen = parameters.models.chosen()
    models = [model.lower() for model in models or ()]
    if unknown := [model for model in models if model not in chosen]:
        raise AlcieError(f"--model: the parameters have no model '{unknown[0]}', only {', '.join(chosen)}")
    listed, labels = {strategy.label.lower(): strategy for strategy in parameters.strategies}, []
    for name in strategies or ():
        strategy = listed.get(name.lower()) or validate(Strategy, name, "--strategy")
        labels.append(listed.setdefault(strategy.label.lower(), strategy).label)
    more = {
        "strategies": list(listed.values()),
        "seeds": list(dict.fromkeys([*parameters.seeds, *(seeds or ())])),
    }
    return load_parameters(parameters, more), Choice(models or None, labels or None, seeds or None)


def sweep_studies(parameters: Parameters) -> list[Parameters]:
    """A study for each value of each sweep, in its own sub-folder."""
    studies = []
    for name, sweep in parameters.sweeps.items():
        models = parameters.models.chosen()
        if unknown := set(sweep.models or ()) - set(type(parameters.models).model_fields):
            raise AlcieError(f"sweeps.{name}.models: unknown model '{min(unknown)}'")
        base = {
            **dict(parameters),
            "sweeps": {},
            "models": {model: models[model] for model in sweep.models or models if model in models},
            "strategies": sweep.strategies or parameters.strategies,
            "seeds": sweep.seeds or parameters.seeds,
        }
        for value, overrides in sweep.values.items() if base["models"] else ():
            try:
                studies.append(_resolve(base | {"out": parameters.out / "sweeps" / name / value}, overrides))
            except AlcieError as error:
                raise AlcieError(f"sweeps.{name}.values.{value}: {error}") from None
    return studies


def notebook_parameters(namespace: Mapping[str, Any]) -> Parameters:
    """A notebook's parameters, from its `globals()`: its own `profile` and `out`, or what papermill injected.

    papermill only warns about a name that it does not know; here that is an error.
    """
    cells = [cell for cell in namespace.get("In", ()) if cell.startswith("# Parameters\n")]
    assignments = [
        node for cell in cells[-1:] for node in ast.parse(cell).body if isinstance(node, ast.Assign)
    ]
    injected = {ast.unparse(node.targets[0]): ast.literal_eval(node.value) for node in assignments}
    if not injected:
        return load_parameters(namespace["profile"], {"out": namespace["out"]})
    if "profile" not in injected and injected.keys() & {"models", "published"}:  # A whole file came with -f.
        return _resolve(injected, {})
    return load_parameters(injected.pop("profile", namespace["profile"]), injected)
