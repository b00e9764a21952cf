import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from alcie.metrics import continual

NAN = np.nan
R = np.array([[0.8, 0.2, 0.1], [0.9, 0.5, 0.3], [0.4, 0.3, 0.8]])


def retention(scores, floor=0.0):
    learned = np.where(np.tri(len(scores), dtype=bool), scores, NAN)
    return continual.share_kept(learned, np.diag(scores), floor)


def kept(scores, floor=0.0):
    return continual.share_kept(*continual.earlier_domains(scores, floor))


def test_retention_is_relative_to_the_score_just_after_learning():
    expected = [[1, NAN, NAN], [1.125, 1, NAN], [0.5, 0.6, 1]]
    np.testing.assert_allclose(retention(R), expected)


def test_adjusted_retention_takes_off_each_domains_floor():
    expected = [[1, NAN, NAN], [7 / 6, 1, NAN], [1 / 3, -1, 1]]
    np.testing.assert_allclose(retention(R, [0.2, 0.4, 0.0]), expected)


def test_ninety_percent_of_raw_bertscore_can_be_nothing():
    scores = np.array([[0.928, NAN], [0.831, 0.9]])
    assert retention(scores)[1, 0] == pytest.approx(0.8955, abs=1e-4)
    assert retention(scores, [0.831, 0.831])[1, 0] == 0


def test_retention_of_what_was_never_learned_is_undefined():
    assert np.isnan(retention(np.array([[0.0, NAN], [0.1, 0.5]]))[:, 0]).all()
    assert np.isnan(retention(R, [0.79, 0.6, 0.0])[:, :2]).all()
    assert np.isnan(kept(R, [0.79, 0.6, 0.0]))


def test_kept_pools_the_earlier_domains():
    assert kept(R) == pytest.approx(0.7 / 1.3)
    assert kept(R, [0.2, 0.1, 0.7]) == pytest.approx(0.4 / 1.0)


def test_summaries_by_hand():
    assert continual.average_accuracy(R) == pytest.approx((0.4 + 0.3 + 0.8) / 3)
    assert continual.backward_transfer(R) == pytest.approx((-0.4 - 0.2) / 2)
    assert continual.average_forgetting(R) == pytest.approx((0.4 + 0.2) / 2)
    assert continual.forgetting_measure(R) == pytest.approx((0.5 + 0.2) / 2)
    assert continual.forward_transfer(R, [0.7, 0.1, 0.05]) == pytest.approx((0.1 + 0.25) / 2)


def test_the_peak_excludes_the_end_and_the_time_before_learning():
    scores = np.array([[0.2, 0.9, 0.0], [0.2, 0.3, 0.0], [0.6, 0.3, 0.5]])
    assert continual.forgetting_measure(scores) == pytest.approx(-0.4 / 2)


def test_one_domain_has_an_accuracy_and_nothing_to_forget():
    one = np.array([[0.5]])
    assert continual.average_accuracy(one) == 0.5
    summaries = (continual.backward_transfer, continual.forgetting_measure, kept)
    assert all(np.isnan(summary(one)) for summary in summaries)


@given(arrays(float, (4, 4), elements=st.floats(0, 1)))
def test_summaries_agree_with_each_other(scores):
    assert continual.average_forgetting(scores) == -continual.backward_transfer(scores)
    assert continual.forgetting_measure(scores) >= continual.average_forgetting(scores) - 1e-12
