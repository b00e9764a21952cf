"""Each selection, on numbers small enough to work by hand."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from sklearn.cluster import KMeans

from alcie.memory import strategies
from alcie.memory.batch import top
from alcie.memory.strategies import kmeans


def test_ties_go_to_the_lower_id():
    assert top(np.array([0.5, 0.9, 0.5, 0.9]), 3).tolist() == [1, 3, 0]
    assert top(np.array([0.5, 0.5 + 5e-7]), 1).tolist() == [0]
    assert top(np.array([0.5, 0.5 + 5e-6]), 1).tolist() == [1]


def test_random_takes_each_sample_with_probability_a_fifth_4_1(batch_of):
    batch = batch_of(draws=[0.9, 0.1, 0.8, 0.3, 0.5])
    chosen, scores = strategies.random(batch, 4)  # Seed 0 gives 0.637, 0.270, 0.041, 0.017, 0.813.
    assert chosen.tolist() == [12, 13]
    assert scores.tolist() == [0.9, 0.1, 0.8, 0.3, 0.5]
    large = batch_of(draws=np.zeros(40_000))
    assert len(strategies.random(large, 1)[0]) == approx(8_000, abs=240)  # Three standard deviations.
    assert len(strategies.random(large, 1, probability=1)[0]) == 40_000


def test_reservoir_takes_the_highest_draws(batch_of):
    assert strategies.reservoir(batch_of(draws=[0.2, 0.9, 0.1, 0.5]), 2)[0].tolist() == [11, 13]


def test_uncertainty_as_a_mean_3_59_and_as_a_sum_4_3(batch_of):
    batch = batch_of(entropies=[1.0, 3.0, 2.0, 0.5], lengths=[10, 2, 2, 14])
    chosen, scores = strategies.uncertainty(batch, 2)
    assert (chosen.tolist(), scores.tolist()) == ([11, 12], [1, 3, 2, 0.5])
    chosen, scores = strategies.uncertainty(batch, 2, reduce="sum")
    assert (chosen.tolist(), scores.tolist()) == ([10, 13], [10, 6, 4, 7])


def test_uncertainty_can_pass_over_the_most_uncertain(batch_of):
    batch = batch_of(entropies=[1.0, 3.0, 2.0, 0.5])
    chosen, scores = strategies.uncertainty(batch, 2, skip=0.25)
    assert (chosen.tolist(), scores.tolist()) == ([12, 10], [1, -1, 2, 0.5])
    assert strategies.uncertainty(batch, 4, skip=0.5)[0].tolist() == [10, 13]
    assert batch.entropies.tolist() == [1, 3, 2, 0.5]


def test_diversity_farthest_4_5_and_nearest_3_62(batch_of):
    batch = batch_of(embeddings=[0, 1, 5, 100, 107, 108])  # The centres are 2 and 105.
    chosen, scores = strategies.diversity(batch, 2)
    assert chosen.tolist() == [12, 13]
    assert scores == approx([2, 1, 3, 5, 2, 3])
    chosen, scores = strategies.diversity(batch, 2, pick="nearest")
    assert chosen.tolist() == [11, 14]
    assert scores == approx([-2, -1, -3, -5, -2, -3])


@pytest.mark.parametrize("pick", ["farthest", "nearest"])
def test_a_cluster_of_two_is_a_tie_whatever_the_rounding(batch_of, pick):
    for seed in range(20):
        points = np.random.default_rng(seed).normal(size=(4, 50)) + np.array([[0], [99], [0], [99]])
        assert strategies.diversity(batch_of(embeddings=points), 2, pick)[0].tolist() == [10, 11]


def test_identical_samples_are_chosen_once(batch_of):
    assert strategies.diversity(batch_of(embeddings=[7, 7, 3, 7, 3]), 4)[0].tolist() == [10, 12]


def test_quartiles_4_6():
    assert strategies.quartiles(np.array([8, 1, 5, 2, 7, 3, 6, 4])).tolist() == [3, 0, 2, 0, 3, 1, 2, 1]
    # The bounds are 2, 3 and 4, and each belongs to the stratum above it. Equal widths (3.72) would differ.
    assert strategies.quartiles(np.array([1, 2, 3, 4, 100])).tolist() == [0, 1, 2, 3, 3]


@pytest.mark.parametrize(
    ("sizes", "k", "expected"),
    [
        ([8, 8, 8, 8], 16, [4, 4, 4, 4]),
        ([1, 2, 3, 4], 4, [0, 1, 1, 2]),  # 0.4, 0.8, 1.2, 1.6
        ([2, 2, 2, 2], 2, [1, 1, 0, 0]),
        ([0, 0, 0, 5], 3, [0, 0, 0, 3]),
    ],
)
def test_seats_4_7(sizes, k, expected):
    assert strategies.seats(np.array(sizes), k).tolist() == expected


@given(st.lists(st.integers(0, 30), min_size=4, max_size=4).filter(any), st.data())
def test_seats_add_up_and_stay_within_one_of_their_share(sizes, data):
    sizes, k = np.array(sizes), data.draw(st.integers(1, sum(sizes)))
    seats = strategies.seats(sizes, k)
    assert seats.sum() == k
    assert (abs(seats - k * sizes / sizes.sum()) < 1).all()


def test_cosine_distance_3_73():
    points = np.array([[2.0, 0], [0, 5], [-1, 0], [3, 4], [0, 0]])
    assert strategies.cosine_distance(points, np.array([[1.0, 0]] * 5)) == approx([0, 1, 2, 0.4, 1])


def test_hybrid_score_3_74():
    distances, entropies = (
        np.array([0.1, 0.2, 0.5]),
        np.array([6.0, 4, 2]),
    )  # Scaled: 0, 1/4, 1 and 1, 1/2, 0.
    assert strategies.hybrid_score(distances, entropies, 0.5) == approx([0.5, 0.375, 0.5])
    assert strategies.hybrid_score(distances, entropies, 0.8) == approx([0.2, 0.3, 0.8])
    assert strategies.hybrid_score(np.ones(3), entropies, 0.5) == approx([0.5, 0.25, 0])


def test_hybrid_takes_the_best_of_each_quartile(batch_of):
    # Each quartile is a pair with one seat, and its centre lies along the x axis.
    points = [[0, 1], [4 / 3, -1], [4, 3], [4, -3], [3, 4], [3, -4], [1, 0], [2, 0]]
    distances, entropies = np.array([1, 0.2, 0.2, 0.2, 0.4, 0.4, 0, 0]), np.arange(8.0)
    batch = batch_of(entropies, points)
    chosen, scores = strategies.hybrid(batch, 4)
    assert scores == approx(distances / 2 + entropies / 14)
    assert chosen.tolist() == [10, 13, 15, 17]
    assert strategies.hybrid(batch, 4, weight=0)[0].tolist() == [11, 13, 15, 17]
    assert strategies.hybrid(batch, 4, weight=1)[0].tolist() == [10, 12, 14, 16]
    assert strategies.hybrid(batch, 2)[0].tolist() == [10, 13]  # The upper quartiles have no seat.


def test_herding_by_hand(batch_of):
    # The mean is 5. The picks 4, 7 and 1 move the herd's mean to 4, 5.5 and 4.
    chosen, scores = strategies.herding(batch_of(embeddings=[0, 1, 4, 7, 13]), 3)
    assert chosen.tolist() == [11, 12, 13]
    assert scores == approx([0, 1 / 3, 1, 2 / 3, 0])


def test_herding_equals_the_plain_search(batch_of):
    points, herd = np.random.default_rng(1).normal(size=(40, 6)), []
    for _ in range(15):
        gaps = {i: np.linalg.norm(points[[*herd, i]].mean(0) - points.mean(0)) for i in range(40)}
        herd.append(min(gaps.keys() - herd, key=gaps.get))
    assert np.argsort(-strategies.herding(batch_of(embeddings=points), 15)[1])[:15].tolist() == herd


def test_herding_in_parts_stays_far_nearer_the_mean_than_chance(batch_of):
    points = np.random.default_rng(1).normal(size=(1001, 6))
    batch = batch_of(embeddings=points)
    chosen = strategies.herding(batch, 100, candidates=100)[1] > 0
    assert chosen.sum() == 100
    assert np.linalg.norm(points[chosen].mean(0) - points.mean(0)) < 0.1 * np.sqrt(6 / 100)
    assert len(strategies.herding(batch, 1001, candidates=100)[0]) == 1001


@pytest.mark.parametrize("size", [32, 120])  # SciPy's path, and scikit-learn's.
def test_kmeans_finds_what_scikit_learn_finds_in_separate_groups(size):
    rng = np.random.default_rng(0)
    points = 100 * rng.normal(size=(4, 8))[rng.integers(4, size=size)] + rng.normal(size=(size, 8))
    clusters, centres = kmeans(points, 4, rng)
    oracle = KMeans(4, n_init=10, random_state=0).fit(points)
    assert len(set(zip(clusters, oracle.labels_, strict=True))) == 4
    assert centres == approx(oracle.cluster_centers_[oracle.labels_])


def test_kmeans_ends_where_scikit_learn_would_stay_and_nearly_as_tight():
    rng, ratios = np.random.default_rng(0), []
    for seed in range(20):
        points = rng.normal(size=(32, 24))
        clusters, centres = kmeans(points, 16, rng)
        inertia = ((points - centres) ** 2).sum()
        start = centres[np.unique(clusters, return_index=True)[1]]
        assert KMeans(16, init=start, n_init=1).fit(points).inertia_ == approx(inertia)
        ratios.append(inertia / KMeans(16, n_init=1, random_state=seed).fit(points).inertia_)
    assert np.mean(ratios) < 1.25  # scikit-learn tries several points for each starting centre, SciPy one.


@pytest.mark.parametrize("name", sorted(strategies.SELECTIONS.keys() - {"random"}))
@given(size=st.integers(1, 20), share=st.floats(0, 1), levels=st.sampled_from([1, 3, 1000]))
def test_any_batch_gives_k_distinct_ids_and_finite_scores(batch_of, name, size, share, levels):
    rng, k = np.random.default_rng(size), max(1, round(share * size))
    batch = batch_of(rng.integers(levels, size=size), rng.normal(size=(size, 12)), draws=rng.random(size))
    chosen, scores = strategies.SELECTIONS[name](batch, k)
    assert len(chosen) == len(set(chosen) & set(batch.ids)) == k
    assert scores.shape == (size,) and np.isfinite(scores).all()
