"""Folding logs into the buffer, domain after domain."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from alcie.base.errors import AlcieError
from alcie.config.memory import STRATEGIES, Memory, Replay
from alcie.memory import strategies
from alcie.memory.buffer import Buffer
from alcie.memory.replay import plan_replay
from alcie.memory.selection import Log, Selector, try_selection

STORING = [name for name, own in STRATEGIES.items() if name not in ("none", "joint") and "method" not in own]
POINTS = np.random.default_rng(0).normal(size=(600, 8))


def fold(buffer, select, batches, **memory):
    """Each batch maps ids to entropies."""
    ids, entropies = map(np.array, zip(*(pair for batch in batches for pair in batch.items()), strict=True))
    log = Log(ids, entropies, entropies, np.ones(len(ids)), [len(batch) for batch in batches])
    selector = Selector("mine", select, {}, Memory(**memory), POINTS.__getitem__)
    selector.fill(buffer, "bags", log, np.random.default_rng(0))
    return {sample: score for sample, _, score in buffer}


def study(name, sizes, capacity, batch=8, epochs=2, seed=0):
    """After each domain: the buffer's ids, and the ids replayed meanwhile. Domain d's ids start at 100 d."""
    named, rng = STRATEGIES[name], np.random.default_rng(seed)
    memory = Memory(**{"capacity": capacity, **named.get("memory", {})})
    buffer, replay = (
        Buffer(memory.capacity, memory.policy == "balanced"),
        Replay(**{"every": 1, **named.get("replay", {})}),
    )
    selector = Selector(name, strategies.SELECTIONS[named["selection"]], {}, memory, POINTS.__getitem__)
    for domain, size in enumerate(sizes):
        ids = np.concatenate([100 * domain + rng.permutation(size) for _ in range(epochs)])
        cuts = [min(batch, size - start) for start in range(0, size, batch)] * epochs
        buffer.enter(domain + 1)
        selector.fill(buffer, str(domain), Log(ids, *rng.random((3, len(ids))), cuts), rng)
        replayed = plan_replay(buffer.others(str(domain)), cuts, replay, rng)
        yield [sample for sample, _, _ in buffer], [sample for lesson in replayed for sample in lesson]


def shares(*arguments, **options):
    return [
        list(Counter(sample // 100 for sample in held).values()) for held, _ in study(*arguments, **options)
    ]


@pytest.mark.parametrize("name", STORING)
@settings(max_examples=10)
@given(st.lists(st.integers(1, 20), min_size=1, max_size=5), st.integers(1, 25), st.integers(1, 9))
def test_capacity_holds_no_id_is_doubled_and_only_earlier_domains_are_replayed(name, sizes, capacity, batch):
    before = set()
    for domain, (held, replayed) in enumerate(study(name, sizes, capacity, batch)):
        assert len(held) == len(set(held))
        assert before <= set(held) if name == "random_unbounded" else len(held) <= capacity
        assert set(replayed) <= {sample for sample in held if sample // 100 < domain} <= before
        assert bool(replayed) == any(sample // 100 < domain for sample in held)
        before = set(held)


def test_k_is_half_a_batch_rounded_up_unless_it_is_set():
    batches = [{4: 0.4, 3: 0.3, 2: 0.2, 1: 0.1}, {5: 0.5, 6: 0.6, 7: 0.7}]
    assert list(fold(Buffer(9), strategies.uncertainty, batches)) == [3, 4, 6, 7]
    assert list(fold(Buffer(9), strategies.uncertainty, batches, per_batch=1)) == [4, 7]
    assert len(fold(Buffer(9), strategies.uncertainty, batches, per_batch=16)) == 7


def test_a_tie_goes_to_the_lower_id_whatever_the_batchs_order():
    assert list(fold(Buffer(9), strategies.uncertainty, [{9: 1.0, 2: 1.0}])) == [2]
    assert list(fold(Buffer(1), strategies.uncertainty, [{2: 1.0}, {9: 1.0 + 1e-8}])) == [2]


def test_a_stored_score_is_refreshed_even_when_the_sample_is_not_chosen_again():
    epochs = [{1: 5.0, 2: 4.0}, {1: 1.0, 2: 2.0}]
    assert fold(Buffer(2), strategies.uncertainty, epochs) == {1: 1.0, 2: 2.0}
    assert fold(Buffer(1), strategies.uncertainty, epochs) == {2: 2.0}


def test_a_random_score_stays_and_repeated_epochs_offer_more_samples():
    epoch = dict.fromkeys(range(100), 0.0)
    once, often = (fold(Buffer(None), strategies.random, [epoch] * count) for count in (1, 5))
    assert once and once.items() < often.items()


def test_a_whole_domain_is_judged_by_its_last_epoch_and_fills_the_room():
    epochs = [{1: 9.0, 2: 8.0}, {3: 1.0, 4: 1.0}, {1: 0.1, 4: 0.7}, {3: 0.5, 2: 0.2}]
    assert fold(Buffer(3), strategies.uncertainty, epochs, scope="domain") == {2: 0.2, 3: 0.5, 4: 0.7}
    assert fold(Buffer(None), strategies.uncertainty, epochs, scope="domain") == {3: 0.5, 4: 0.7}


@pytest.mark.parametrize("name", [name for name in STORING if "random" not in name])
def test_equal_domains_end_with_equal_shares(name):
    assert shares(name, [40] * 4, 12) == [[12], [6, 6], [4, 4, 4], [3, 3, 3, 3]]


def test_a_tiny_domain_keeps_its_samples_and_leaves_its_room_to_the_others():
    assert shares("reservoir", [1, 70, 2, 70], 12) == [[1], [1, 11], [1, 8, 2], [1, 6, 2, 3]]
    assert shares("balanced_replay", [1, 70, 2, 70], 12) == [[1], [1, 11], [1, 9, 2], [1, 5, 2, 4]]


def test_a_domain_that_gets_no_room_is_named(caplog):
    assert shares("uncertainty", [8, 8, 8], 4)[-1] == [2, 2]  # floor(2 / 3) deletes nothing.
    assert [record.args for record in caplog.records] == [("uncertainty", "2")]


def test_a_balanced_reservoir_keeps_every_sample_equally_often():
    kept = [list(study("balanced_replay", [10, 10], 6, seed=seed))[-1][0] for seed in range(400)]
    counts = Counter(sample for held in kept for sample in held)
    assert list(counts.values()) == pytest.approx([120] * 20, abs=32)  # 3.5 standard deviations.


def test_what_deletion_leaves_of_a_herd_is_the_smaller_herd():
    after_deletion = list(study("herding", [30, 30], 10))[-1][0][:5]
    assert after_deletion == next(study("herding", [30], 5))[0]


@pytest.mark.parametrize(
    ("name", "used"),
    [
        ("random", set()),
        ("uncertainty", {"entropy"}),
        ("diversity", {"embedding"}),
        ("hybrid", {"entropy", "embedding"}),
    ],
)
def test_a_strategy_is_charged_for_what_it_reads(name, used):
    assert try_selection(name, strategies.SELECTIONS[name], {}, Memory(), 8, [17]) == used


@pytest.mark.parametrize(
    ("select", "arguments", "message"),
    [
        (lambda batch, k: None, {}, r"must return \(chosen ids, scores\)"),
        (lambda batch, k: batch.ids[:2], {}, r"must return \(chosen ids, scores\)"),
        (lambda batch, k: (np.arange(k), batch.losses), {}, "not positions or a mask"),
        (lambda batch, k: (batch.losses > 0.5, batch.losses), {}, "not positions or a mask"),
        (lambda batch, k: (batch.losses, batch.ids), {}, "must choose among batch.ids"),
        (lambda batch, k: (batch.ids[:k], batch.losses[:k]), {}, "one finite score for each"),
        (lambda batch, k: (batch.ids, batch.losses * np.nan), {}, "one finite score for each"),
        (lambda batch, k: (batch.ids[[1]], batch.losses), {}, "trial batch of 1: IndexError"),
        (lambda batch, k: batch.rng.shuffle(batch.ids), {}, "read-only"),
        (lambda batch, k: batch.entropy, {}, "no attribute 'entropy'"),
        (lambda batch: None, {}, "takes 1 positional argument"),
        (strategies.uncertainty, {"reduce": "max"}, "reduce must be mean or sum"),
        (strategies.diversity, {"pick": "far"}, "pick must be farthest or nearest"),
        (strategies.random, {"probability": 20}, "probability must be from 0 to 1"),
        (strategies.hybrid, {"weight": -1}, "weight must be from 0 to 1"),
        (strategies.hybrid, {"alpha": 1}, "unexpected keyword argument 'alpha'"),
    ],
)
def test_a_mistake_shows_in_the_trial(select, arguments, message):
    with pytest.raises(AlcieError, match=f"^The strategy 'mine' .*{message}"):
        try_selection("mine", select, arguments, Memory(), 8, [17])


def test_the_trial_has_the_studys_own_batch_sizes():
    calls = []

    def note(batch, k):
        calls.append((len(batch.ids), k))
        return [], batch.losses

    try_selection("mine", note, {}, Memory(), 8, [16, 21, 3])
    try_selection("mine", note, {}, Memory(scope="domain"), 8, [21, 9_000])
    assert calls == [(8, 4), (5, 3), (3, 2), (256, 128), (21, 11)]


@pytest.mark.parametrize("wrap", [list, set, iter, lambda ids: ids.astype(float), lambda ids: [*ids, *ids]])
def test_ids_may_come_in_any_collection(wrap):
    held = fold(Buffer(9), lambda batch, k: (wrap(batch.ids[1:]), [1, 2, 3]), [{4: 0.0, 5: 0.0, 6: 0.0}])
    assert repr(held) == "{5: 2.0, 6: 3.0}"
