"""The buffer and replay, by hand and against a plain list."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from alcie.config.memory import Replay
from alcie.memory.buffer import Buffer, deletions
from alcie.memory.replay import plan_replay, replay_due


def filled(capacity, balanced=False, **domains):
    buffer = Buffer(capacity, balanced)
    for domain, scores in domains.items():
        for sample, score in scores.items():
            assert buffer.offer(sample, domain, score)
    return buffer


def ids(buffer):
    return [sample for sample, _, _ in buffer]


def test_a_newcomer_must_beat_its_own_domains_lowest_4_10_to_4_12():
    buffer = filled(4, bags={1: 0.1, 2: 0.2}, shoes={3: 0.7, 4: 0.5})
    assert not buffer.offer(5, "shoes", 0.4)  # It beats the bags, which does not count.
    assert not buffer.offer(5, "shoes", 0.5)
    assert not buffer.offer(9, "tops", 9.0)
    assert buffer.offer(5, "shoes", 0.6)
    assert list(buffer) == [(1, "bags", 0.1), (2, "bags", 0.2), (3, "shoes", 0.7), (5, "shoes", 0.6)]


def test_of_equal_scores_the_higher_id_leaves_first():
    buffer = filled(3, bags={2: 0.5, 3: 0.5, 1: 0.5})
    buffer.offer(4, "bags", 0.6)
    assert ids(buffer) == [1, 2, 4]
    buffer.enter(2)
    assert ids(buffer) == [1, 4]


def test_a_refreshed_score_decides_who_leaves():
    buffer = filled(2, bags={1: 0.9, 2: 0.5})
    buffer.refresh(1, "bags", 0.1)
    buffer.refresh(7, "bags", 5.0)
    assert list(buffer) == [(1, "bags", 0.1), (2, "bags", 0.5)]
    assert buffer.offer(3, "bags", 0.2)
    assert ids(buffer) == [2, 3]


def test_deletion_counts_4_15_and_4_16():
    assert [deletions(10_000, 2), deletions(5_000, 3), deletions(7, 4), deletions(5, 6)] == [
        5_000,
        1_666,
        1,
        0,
    ]


def test_each_earlier_domain_loses_its_lowest_4_17():
    buffer = filled(
        20, a={1: 6, 2: 1, 3: 5, 4: 2, 5: 4, 6: 3, 7: 7}, b={11: 90, 12: 80, 13: 70}, c={21: 0, 22: 0}
    )
    buffer.enter(3)
    assert ids(buffer) == [1, 3, 5, 6, 7, 11, 12, 21, 22]


def test_without_capacity_nothing_is_replaced_or_deleted():
    buffer = filled(None, bags=dict.fromkeys(range(50), 0.0))
    buffer.enter(2)
    assert (ids(buffer), buffer.room()) == (list(range(50)), None)


def test_a_balanced_buffer_evicts_the_largest_domains_lowest():
    buffer = filled(6, True, bags={1: 5, 2: 1, 3: 4, 4: 2, 5: 3}, hats={6: 0})
    buffer.enter(3)
    assert (len(buffer), buffer.room()) == (6, 2)
    assert [buffer.offer(sample, "tops", 0) for sample in (7, 8, 9)] == [True, True, False]
    assert ids(buffer) == [1, 3, 5, 6, 7, 8]


OFFERS = st.lists(st.tuples(st.booleans(), st.integers(0, 7), st.integers(0, 5)), max_size=60)


@given(st.integers(1, 10), st.lists(OFFERS, min_size=1, max_size=4))
def test_the_buffer_equals_a_plain_dictionary(capacity, phases):
    buffer, plain = Buffer(capacity), {}

    def lowest_first(domain):
        return sorted((held for held in plain if held // 10 == domain), key=lambda held: (plain[held], -held))

    for domain, offers in enumerate(phases):
        buffer.enter(domain + 1)
        for own in map(lowest_first, range(domain)):
            for held in own[: len(own) // (domain + 1)]:
                del plain[held]
        for chosen, number, score in offers:
            sample, own = 10 * domain + number, lowest_first(domain)
            (buffer.offer if chosen else buffer.refresh)(sample, str(domain), score)
            if sample in plain or (chosen and len(plain) < capacity):
                plain[sample] = score
            elif chosen and own and score > plain[own[0]]:
                del plain[own[0]]
                plain[sample] = score
            assert [(held, score) for held, _, score in buffer] == sorted(plain.items())


def replays(stored, sizes, **settings):
    return plan_replay(stored, sizes, Replay(**settings), np.random.default_rng(0))


def test_the_trigger_resets_its_count_4_13():
    assert (replay_due(199, 200), replay_due(200, 200)) == (False, True)
    # Seven batches make 224 samples. Were the surplus carried over, the second replay would come a batch sooner.
    assert [step for step, replayed in enumerate(replays([[1]], [32] * 21)) if replayed] == [6, 13, 20]
    assert replays([[1]], [8, 2, 8, 1, 1], every=10) == [[], [1], [], [], [1]]


def test_a_replay_is_one_uniform_sample_of_each_earlier_domain_4_14():
    drawn = np.array(replays([[1, 2, 3, 4], [50]], [200] * 2000))
    assert set(drawn[:, 1]) == {50}
    assert np.bincount(drawn[:, 0])[1:] == pytest.approx([500] * 4, abs=60)  # Three standard deviations.


def test_a_domain_gives_no_more_than_it_has():
    assert sorted(replays([[1, 2, 3], [50]], [200], per_domain=3)[0]) == [1, 2, 3, 50]


@pytest.mark.parametrize("mode", ["periodic", "pooled"])
def test_the_first_phase_replays_nothing(mode):
    assert replays([], [200, 200], mode=mode) == [[], []]


def test_pooled_replay_deals_a_quarter_of_each_batch_to_the_domains_in_turn():
    plan = replays([range(10), range(10, 20), range(20, 30)], [16, 16, 16, 1], mode="pooled")
    assert [[sample // 10 for sample in replayed] for replayed in plan] == [
        [0, 0, 1, 2],
        [0, 1, 1, 2],
        [0, 1, 2, 2],
        [0],
    ]


def test_a_ramp_moves_replay_to_the_end_of_a_phase():
    plan = replays([range(50)], [16] * 4, mode="pooled", share=0.5, ramp=1)
    assert [len(replayed) for replayed in plan] == [2, 6, 10, 14]


@given(st.floats(0.25, 1), st.floats(0, 4))
def test_a_ramp_leaves_the_mean_share_as_it_is(share, ramp):
    plan = replays([range(200)], [32] * 50, mode="pooled", share=share, ramp=ramp)
    assert sum(map(len, plan)) / (32 * 50) == pytest.approx(share, abs=0.02)


@given(st.lists(st.integers(0, 9), max_size=4), st.integers(0, 5), st.booleans())
def test_room_is_what_a_new_domain_gets(sizes, spare, balanced):
    domains = {str(at): dict.fromkeys(range(10 * at, 10 * at + size), 1.0) for at, size in enumerate(sizes)}
    buffer = filled(max(1, sum(sizes) + spare), balanced, **domains)
    assert buffer.room() == sum(buffer.offer(sample, "new", 0.0) for sample in range(100, 150))
