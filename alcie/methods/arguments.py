"""Checks of a method's arguments, which a study makes before it trains."""

import math
from typing import Any


def number(name: str, value: Any, most: float = math.inf, positive: bool = False) -> float:
    """A finite number from 0 to `most`."""
    if type(value) is bool or not isinstance(value, int | float) or not math.isfinite(value):
        raise ValueError(f"{name} must be a number")
    if not 0 <= value <= most or (positive and value == 0):
        limit = f" and at most {most:g}" if most < math.inf else ""
        raise ValueError(f"{name} must be {'above' if positive else 'at least'} 0{limit}")
    return float(value)


def count(name: str, value: Any, least: int = 1) -> int:
    """A whole number."""
    if type(value) is not int or value < least:
        raise ValueError(f"{name} must be a whole number, at least {least}")
    return value
