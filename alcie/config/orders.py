"""The orders in which a study learns its domains, and how they name and seed its runs."""

import math
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import PlainValidator

from alcie.base.errors import AlcieError

MOST_ORDERS = 1000


def _checked(given: Any) -> int | list[list[str]]:
    if type(given) is int and 1 <= given <= MOST_ORDERS:
        return given
    lists = isinstance(given, list | tuple) and all(isinstance(order, list | tuple) for order in given)
    if not (lists and 1 <= len(given) <= MOST_ORDERS):
        raise ValueError(
            f"give a number from 1 to {MOST_ORDERS:,}, or a list of domains for each order: [[a, b], [b, a]]"
        )
    orders = [[str(domain) for domain in order] for order in given]
    if twice := [order for order in orders if orders.count(order) > 1]:
        raise ValueError(f"[{', '.join(twice[0])}] is listed twice")
    return orders


Orders = Annotated[int | list[list[str]], PlainValidator(_checked)]


def domain_orders(orders: int | list[list[str]], domains: Sequence[str]) -> dict[int, tuple[str, ...]]:
    """Each order by its number, from 1. Drawn ones begin with the data's own, and asking for more only adds some."""
    if isinstance(orders, list):
        if wrong := [order for order in orders if sorted(order) != sorted(domains)]:
            raise AlcieError(
                f"orders: [{', '.join(wrong[0])}] must name each of the domains once: {', '.join(domains)}"
            )
        return dict(enumerate(map(tuple, orders), 1))
    if orders > (possible := math.factorial(len(domains))):
        raise AlcieError(f"orders: {len(domains)} domain(s) have only {possible} order(s), not {orders}")
    drawn, generator = {tuple(domains): None}, np.random.default_rng(0)
    while len(drawn) < orders:
        drawn.setdefault(tuple(domains[at] for at in generator.permutation(len(domains))))
    return dict(enumerate(drawn, 1))


def replicate_name(seed: int, order: int) -> str:
    """How a run's name ends."""
    return str(seed) if order == 1 else f"{seed}_order{order}"


def run_folder(model: str, strategy: str, seed: int, order: int) -> str:
    """A run's name."""
    return f"{model}-{strategy}-{replicate_name(seed, order)}"


def derived_seed(seed: int, *place: int) -> int:
    """A seed whose random numbers have nothing in common with those of `seed`, or of another place."""
    return int(np.random.SeedSequence(seed, spawn_key=place).generate_state(1)[0])
