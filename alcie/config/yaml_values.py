"""YAML as people mean it, without the surprises of YAML 1.1."""

import re
from typing import Any

import yaml

from alcie.base.errors import AlcieError

_TAG = "tag:yaml.org,2002:"
DEEPEST, MOST_VALUES = 20, 20_000
"""An alias counts as all that it stands for, so a few lines cannot unfold into gigabytes."""


class _Loader(yaml.SafeLoader):
    """YAML's own loader has no limits, and lets the later of two equal keys win in silence."""

    depth = values = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        event: Any = self.peek_event()
        alias = isinstance(event, yaml.AliasEvent)
        self._count(0, event)
        self.depth += 1
        node = super().compose_node(parent, index)
        self.depth -= 1
        waiting = [(node, 0)] if alias else []
        while waiting:
            inner, below = waiting.pop()
            self._count(below, event)
            for part in inner.value if isinstance(inner.value, list) else ():
                waiting += [(one, below + 1) for one in (part if isinstance(part, tuple) else [part])]
        if alias and node.end_mark is None:
            raise yaml.MarkedYAMLError(problem="a value cannot hold itself", problem_mark=event.start_mark)
        return node

    def _count(self, below: int, event: Any) -> None:
        self.values += 1
        if self.depth + below > DEEPEST or self.values > MOST_VALUES:
            problem = f"parameters may nest {DEEPEST} deep and hold {MOST_VALUES:,} values, aliases included"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        seen = set()
        for key, value in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        problem=f"'{key.value}' is set twice", problem_mark=key.start_mark
                    )
                seen.add(key.value)
                if key.tag != f"{_TAG}merge":
                    key.tag = f"{_TAG}str"  # A domain may be called 2024, or `no`.
                if key.value == "arguments" and isinstance(value, yaml.MappingNode):
                    for _, argument in value.value:
                        _convert(argument)
        return super().construct_mapping(node, deep)


def _scalar(loader: Any, node: Any) -> Any:
    """YAML 1.1 reads the category 010 as eight, `no` as false, and 2024-01-01 as a date.

    Here they stay text, which a key that takes a number or a truth value then converts.
    """
    if node.tag.endswith("int") and not re.match(r"0\d", node.value):
        return loader.construct_yaml_int(node)
    return {"true": True, "false": False}.get(node.value.lower(), node.value)


def _convert(node: Any) -> None:
    """A strategy's arguments have no type to convert them, so there `no` is false and 1e-3 is a number."""
    if node.tag == f"{_TAG}bool":
        node.value = str(_Loader.bool_values[node.value.lower()])
    elif (
        node.tag == f"{_TAG}str"
        and not node.style
        and re.fullmatch(r"[-+]?\d+\.?\d*[eE][-+]?\d+", node.value)
    ):
        node.tag = f"{_TAG}float"


for _kind in ("int", "bool", "timestamp"):
    _Loader.add_constructor(_TAG + _kind, _scalar)


def parse(text: bytes | str, where: str) -> Any:
    """The value of a YAML text, which a message calls `where`."""
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise AlcieError(f"{where}{line}: {error.problem}") from None
    except yaml.YAMLError as error:
        raise AlcieError(f"{where} is not UTF-8 text: {str(error).splitlines()[0]}") from None
