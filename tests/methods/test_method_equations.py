"""Each method's equation, on numbers worked by hand."""

import math

import numpy as np
import pytest
import torch

from alcie.methods import router
from alcie.methods.agem import project
from alcie.methods.derpp import logit_error
from alcie.methods.ewc import penalty
from alcie.methods.lwf import distillation
from alcie.methods.merge import Merge, larger


def numbers(*values):
    return torch.tensor(values, dtype=torch.float32)


def test_ewc_weighs_each_squared_distance_by_its_fisher_information():
    weights, anchor = {"a": numbers(1, 2), "b": numbers(5)}, {"a": numbers(0, 4), "b": numbers(2)}
    assert penalty(weights, anchor, {"a": numbers(2, 0.5), "b": numbers(4)}) == (2 * 1 + 0.5 * 4 + 4 * 9) / 2


def test_lwf_softens_both_sides():
    # At temperature 2, odds of 9 to 1 become 3 to 1, and 1 to 16 become 1 to 4.
    loss = distillation(numbers([1, 16]).log(), numbers([9, 1]).log(), temperature=2)
    assert loss.item() == pytest.approx(-0.75 * math.log(0.2) - 0.25 * math.log(0.8))


def test_derpp_finds_a_stored_token_in_whichever_column_it_has_now():
    logits, columns = numbers([1, 2, 3, 4]), torch.tensor([0, 5, 7, 9])
    assert logit_error(logits, columns, numbers([1, 1]), torch.tensor([[9, 5]])) == (9 + 1) / 2


@pytest.mark.parametrize(
    ("step", "strength", "expected"),
    [((1, -3), 1, (2, -2)), ((1, -3), 0.5, (1.5, -2.5)), ((3, -1), 1, (3, -1))],
)
def test_agem_projects_the_whole_gradient_and_only_where_it_opposes(step, strength, expected):
    parts = [numbers(value) for value in step]
    project(parts, [numbers(1), numbers(1)], strength)
    assert torch.cat(parts).tolist() == list(expected)


def test_merging_keeps_the_greater_magnitude_with_its_sign():
    assert larger(numbers(1, -3, 2), numbers(-2, 1, 3)).tolist() == [-2, -3, 3]


def test_the_router_is_ridge_regression():
    # x = (1, 1) and (-1, 1), so G = I, and W = C / (1 + ridge) with C = x / 2.
    domains = [router.moments(np.array([[3.0], [7.0]])), router.moments(np.array([[-2.0]]))]
    solved = router.solve(domains, ridge=1)
    assert solved.tolist() == [[0.25, -0.25], [0.25, 0.25]]
    assert router.choose(solved, np.array([[-5.0], [0.1]])).tolist() == [1, 0]


def test_the_routers_sums_give_what_a_fit_to_all_the_images_would():
    rng, sizes = np.random.default_rng(0), [30, 5, 12]
    images = [rng.normal(at, size=(size, 6)) for at, size in enumerate(sizes)]
    sums = [router.moments(own[:3]) + router.moments(own[3:]) for own in images]
    unit = np.concatenate(images) / np.linalg.norm(np.concatenate(images), axis=1, keepdims=True)
    weights = np.repeat([(3 * size) ** -0.5 for size in sizes], sizes)[:, None]
    inputs = np.r_[weights * np.c_[unit, np.ones(len(unit))], 0.1 * np.eye(7)]
    targets = np.r_[weights * np.repeat(np.eye(3), sizes, axis=0), np.zeros((7, 3))]
    np.testing.assert_allclose(router.solve(sums, 0.01), np.linalg.lstsq(inputs, targets)[0], atol=1e-5)


def test_merging_reads_an_adapters_changes_that_were_kept_apart_as_their_product():
    method, down, up = Merge(), "q.lora_A.default.weight", "q.lora_B.default.weight"
    method.kept = {
        f"start/{down}": numbers([1, 1]),
        f"change/{down}": numbers([0, 2]),
        f"change/{up}": numbers([2], [-1]),
    }
    assert {name: own.tolist() for name, own in method._largest().items()} == {"q": [[2, 6], [-1, -3]]}
