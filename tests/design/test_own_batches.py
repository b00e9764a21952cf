"""The public steps on batches of the user's own, and what a selection sees of every epoch."""

import numpy as np
import pytest
import torch

import alcie
from alcie.memory import strategies
from alcie.memory.batch import Batch


def mixed(run, size=6):
    rows = np.flatnonzero(run.dataset.table["split"] == "train")
    return np.random.default_rng(0).permutation(rows).reshape(-1, size)


def test_own_steps_are_plain_adamw_at_a_constant_rate(drawn):
    parameters = drawn("x", trained=True, models__toy__dropout=0, training__clip=None)
    run, plain = alcie.start(parameters), alcie.start(parameters)
    adam = torch.optim.AdamW(plain.weights.values(), lr=0.1, betas=(0.9, 0.98), weight_decay=0)
    assert list(run.evaluate().index) == list(run.domains)
    for rows in mixed(run):
        run.backward(run.loss(rows))
        run.evaluate()
        run.step()
        adam.zero_grad()
        plain.loss(rows).backward()
        adam.step()
    torch.testing.assert_close(run.weights, plain.weights)
    assert run.captions["after_domain"].iloc[-1] == "(step 5)"


def test_own_steps_follow_a_phase_and_never_learn_the_words_of_a_test_caption(drawn):
    run = alcie.start(drawn("x", trained=True))
    for batch in run.batches("shoes"):
        run.backward(run.loss(batch))
        run.step()
    seen, rows = run.captioner.seen.clone(), run.dataset.rows("tops", "train")
    run.predict(run.dataset.rows("accessories", "test"))
    assert torch.equal(run.captioner.seen, seen)
    losses = []
    for _ in range(5):
        run.backward(loss := run.loss(rows))
        run.step()
        losses.append(loss.item())
    assert losses[-1] < losses[0] / 2 and list(run.evaluate().index) == ["shoes", "tops"]


def test_a_fitted_captioner_follows_a_stream_with_what_it_remembers(drawn):
    run = alcie.start(drawn("x", strategies=["balanced_replay"]))
    for domain in run.domains:
        run.backward(run.loss(run.dataset.rows(domain, "train")))
        run.step()
        run.remember()
    assert [domain for _, domain, _ in run.buffer] == [domain for domain in run.domains for _ in range(2)]
    forgetful = alcie.start(drawn("x", strategies=["none"]))
    for domain in run.domains:
        forgetful.backward(forgetful.loss(run.dataset.rows(domain, "train")))
        forgetful.step()
    assert run.evaluate()["rouge_l"].iloc[:2].sum() > forgetful.evaluate()["rouge_l"].iloc[:2].sum()
    assert forgetful.captions["caption"].str.startswith("soft cotton").all()


@pytest.mark.parametrize("scope", ["batch", "domain"])
def test_a_selection_sees_each_samples_loss_in_every_epoch(drawn, scope):
    run, taken, seen = alcie.start(drawn("x", trained=True, training__epochs=3, memory__scope=scope)), {}, {}
    for batch in run.batches("shoes"):
        run.backward(run.loss(batch))
        run.step()
        for row, loss in zip(batch.rows, run.state.losses[-len(batch) :], strict=True):
            taken.setdefault(row, []).append(loss)

    def fastest(batch, k):
        seen.update(zip(batch.ids, batch.epoch_losses.tolist(), strict=True))
        scores = batch.epoch_losses[:, 0] - batch.epoch_losses[:, -1]
        return batch.top(scores, k), scores

    run.remember(fastest)
    assert seen == taken and len(seen) == 12 and {*map(len, seen.values())} == {3}


def test_typical_takes_each_clusters_centre_and_deletion_leaves_one_of_each_region():
    centres, sizes = [0, 10, 1000, 1010], [7, 5, 3, 3]
    points = np.concatenate(
        [at + np.linspace(-0.1, 0.1, size) for at, size in zip(centres, sizes, strict=True)]
    )
    ids, ones = np.arange(len(points)), np.ones(len(points))
    batch = Batch(ids, ones, ones, ones, np.random.default_rng(0), ones, lambda ids: points[ids, None])
    chosen, scores = strategies.typical(batch, 4)
    assert points[chosen] == pytest.approx(centres)
    assert sorted(points[batch.top(scores, 2)] > 500) == [False, True]
    assert points[batch.top(scores, 1)] == pytest.approx([0])
