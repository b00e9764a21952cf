"""What each method does to a real step, on a linear captioner whose gradients are known in closed form."""

import copy

import numpy as np
import pytest
import torch

import alcie
from alcie import AlcieError
from alcie.config.runs import run_settings
from alcie.methods import build_method, check_method
from alcie.methods.mir import interference
from alcie.methods.passes import under
from alcie.models.losses import token_losses
from alcie.models.weights import trained_weights

pytestmark = pytest.mark.slow


@pytest.fixture
def after_red(toy, teach):
    def run(method, **arguments):
        parameters = toy({"method": method, "arguments": arguments}, models__toy__dropout=0)
        return teach(alcie.start(parameters), "red")

    return run


def green_batch(run):
    run.extend_vocabulary(["green"])
    run.method.before_domain(run, "green")
    return next(run.batches("green"))


def flat(tensors):
    return torch.cat([tensor.detach().flatten() for tensor in tensors])


def gradient_of(run, loss):
    return flat(torch.autograd.grad(loss, list(run.weights.values())))


def step_gradient(run):
    return flat(weight.grad for weight in run.weights.values())


@torch.no_grad()
def bias_fisher(run, domain):
    """A bias's gradient is (probability - target) / tokens."""
    rows, fisher = run.samples.rows([domain], "train"), torch.zeros(9, 128)
    for row in rows:
        logits, targets, _ = run.predict([row])[:3]
        errors = logits.softmax(-1) - torch.eye(logits.shape[1])[targets]
        fisher[:, run.captioner.seen] += (errors / 9).square() / len(rows)
    return fisher.flatten()


def test_ewc_adds_each_domains_fisher_information_to_the_decayed_one(after_red, teach):
    run = after_red("ewc", decay=0.5, strength=1)
    red = bias_fisher(run, "red")
    torch.testing.assert_close(run.method.kept["fisher/head.bias"], red, rtol=1e-4, atol=1e-9)
    both = 0.5 * red + bias_fisher(teach(run, "green"), "green")
    torch.testing.assert_close(run.method.kept["fisher/head.bias"], both, rtol=1e-4, atol=1e-9)


def test_ewcs_penalty_holds_the_weights_that_mattered_and_leaves_the_others_free(toy, teach):
    held, free = [], []
    for strength in (0, 500):
        run = alcie.start(toy({"method": "ewc", "arguments": {"strength": strength}}, training__epochs=10))
        teach(run, "red")
        anchor, fisher = flat(run.weights.values()), flat(under("fisher", run.method.kept).values())
        change = (flat(teach(run, "green").weights.values()) - anchor).square()
        held.append((fisher * change).sum())
        free.append(change[fisher == 0].sum())
    assert held[1] < held[0] / 20 and free[1] > free[0] / 2


def test_lwf_distils_the_old_model_over_the_old_tokens(after_red):
    run = after_red("lwf", strength=3)
    teacher = copy.deepcopy(run.captioner)
    batch = green_batch(run)
    assert run.captioner.seen.sum() > teacher.seen.sum()
    with torch.no_grad():
        run.captioner.head.bias.normal_()
    (loss,) = run.method.losses(run, batch, run.predict(batch))
    colours = run.samples.inputs(batch.rows)["colour"]
    old, new = (one.head(colours).view(-1, 128)[:, teacher.seen] / 2 for one in (teacher, run.captioner))
    expected = -3 * (old.softmax(-1).detach() * new.log_softmax(-1)).sum(-1).mean()
    torch.testing.assert_close(loss, expected)
    torch.testing.assert_close(gradient_of(run, loss), gradient_of(run, expected))


def test_derpp_pulls_back_the_logits_that_moved_though_the_columns_have_changed(after_red):
    run = after_red("derpp", strength=2, top=None)
    old = run.captioner.seen.clone()
    batch = green_batch(run)
    with torch.no_grad():
        run.captioner.head.bias.view(9, 128)[:, ord("r")] += 1
    replayed = torch.autograd.grad(0.5 * run.loss(batch.replayed), run.captioner.head.bias)[0]
    run.method.after_batch(run, batch)
    expected = torch.zeros(9, 128)
    expected[:, ord("r")] = 2 * 2 / (9 * old.sum())  # The strength, and the derivative of a mean of squares.
    # Two batches make a step, and the logits are stored in half precision.
    torch.testing.assert_close(
        2 * run.captioner.head.bias.grad - replayed, expected.flatten(), atol=1e-3, rtol=0
    )


def test_derpp_keeps_logits_for_just_what_is_in_the_buffer(after_red, teach):
    run = teach(after_red("derpp", top=3), "green")
    assert len(run.buffer) == 6
    assert run.method.tables(run)["kept.csv"].to_dict("records") == [{"logits": 6 * 9 * 3 * 6, "weights": 0}]


def test_agem_leaves_a_step_that_does_not_raise_the_memorys_loss(after_red):
    run = after_red("agem")
    batch = green_batch(run)
    run.backward(run.loss(batch) - 3 * run.loss(batch.replayed))
    reference, before = gradient_of(run, run.loss(batch.replayed)), step_gradient(run)
    run.method.after_batch(run, batch)
    run.method.before_step(run)
    assert before @ reference < -1e-3
    assert (step_gradient(run) @ reference).item() == pytest.approx(0, abs=1e-6)


def test_mir_replays_what_a_real_step_would_harm_most(after_red):
    run = after_red("mir")
    batch, stored = green_batch(run), np.array([row for row, *_ in run.buffer])
    run.backward(run.loss(batch))
    trial, weights, before = copy.deepcopy(run.captioner), trained_weights(run.captioner), step_gradient(run)
    for own, weight in zip(trial.parameters(), run.weights.values(), strict=True):
        own.grad = weight.grad.clone()
    torch.optim.Adam(trial.parameters(), lr=0.1, eps=1e-12).step()
    given = run.samples.inputs(stored), run.samples.tokens(stored, 0)
    now, then = (token_losses(one.predict(*given)).view(-1, 9).mean(1) for one in (run.captioner, trial))
    torch.testing.assert_close(interference(run, stored), then - now)
    run.method.after_batch(run, batch)
    worst = stored[[(then - now).argmax().item()]]
    torch.testing.assert_close(step_gradient(run) - before, gradient_of(run, run.loss(worst) / 2))
    torch.testing.assert_close(trained_weights(run.captioner), weights, rtol=0, atol=0)


def test_merging_tunes_in_sequence_and_holds_the_scaled_largest_change(toy, teach):
    plain, merged = (alcie.start(toy(name)) for name in ("none", "merge"))
    start, changes = flat(plain.weights.values()), []
    for domain in plain.domains:
        changes.append(flat(teach(plain, domain).weights.values()) - start)
        teach(merged, domain)
    largest = torch.stack(changes).gather(0, torch.stack(changes).abs().argmax(0)[None])[0]
    assert not torch.equal(largest, changes[-1])
    torch.testing.assert_close(flat(merged.weights.values()), start + 0.5 * largest)


def test_a_new_expert_starts_from_the_nearest_and_a_known_one_from_itself(toy, teach):
    run = alcie.start(toy("experts"))
    table = run.dataset.table
    # The third domain's images are the first one's.
    table.loc[table["domain"] == "blue/navy", ["image", "digest"]] = table.query("domain == 'red'")[
        ["image", "digest"]
    ].to_numpy()
    run = teach(
        teach(type(run)(run.settings, run.dataset, run.device, build_method=build_method), "red"), "green"
    )
    for domain, source in (("blue/navy", "red"), ("green", "green")):
        run.method.before_domain(run, domain)
        torch.testing.assert_close(trained_weights(run.captioner), run.method.expert(source), rtol=0, atol=0)


def test_fresh_experts_owe_nothing_to_the_earlier_ones(after_red, toy):
    run = after_red("experts", start="fresh")
    run.method.before_domain(run, "green")
    fresh = trained_weights(alcie.start(toy("none")).captioner)
    torch.testing.assert_close(trained_weights(run.captioner), fresh, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("method", "arguments", "cause"),
    [
        ("ewc", {"strength": -1}, "strength must be at least 0"),
        ("ewc", {"decay": 2}, "at most 1"),
        ("lwf", {"temperature": 0}, "above 0"),
        ("lwf", {"strength": "high"}, "must be a number"),
        ("mir", {"candidates": 2.5}, "whole number"),
        ("experts", {"start": "best"}, "nearest, previous, fresh"),
    ],
)
def test_a_wrong_argument_is_named_before_training(toy, method, arguments, cause):
    with pytest.raises(AlcieError, match=cause):
        check_method(run_settings(toy({"method": method, "arguments": arguments}))[0])


def test_derpp_takes_logits_again_where_a_stored_run_has_them_for_a_cut_caption(after_red):
    run = after_red("derpp")
    batch, own = green_batch(run), set(run.method.kept)
    run.method.kept = {key.replace("logits/", "logits/cut"): value for key, value in run.method.kept.items()}
    run.method.after_batch(run, batch)
    assert set(run.method.kept) == own
