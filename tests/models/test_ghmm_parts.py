"""Tests of the GHMM's hidden Markov model and of its day matching."""

from dataclasses import replace

import numpy as np
import pytest
from hmmlearn.hmm import GaussianHMM
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from airq_core.models.ghmm.hmm import HiddenMarkovModel
from airq_core.models.ghmm.matching import compute_probability_differences, forecast_from_nearest_days
from airq_core.models.ghmm.predictor import IndexPredictor
from airq_core.models.ghmm.series import SERIES_NAMES

VALUES = np.random.default_rng(0).normal(size=(80, 2)).cumsum(axis=0)


def test_state_probabilities_match_hmmlearn_on_each_prefix():
    hmm = HiddenMarkovModel.from_sorted_groups(VALUES, 3).run_baum_welch(VALUES, 10)
    reference = GaussianHMM(3, "full")
    reference.startprob_ = np.full(3, 1 / 3)
    reference.transmat_ = hmm.transitions
    reference.means_ = hmm.means
    reference.covars_ = hmm.covariances
    standardized = (VALUES - hmm.centre) / hmm.scale

    expected = [reference.predict_proba(standardized[: day + 1])[-1] for day in range(len(VALUES))]

    np.testing.assert_allclose(hmm.compute_state_probabilities(VALUES), expected, atol=1e-9)


def test_missing_input_is_marginalised_and_missing_day_is_one_transition():
    hmm = HiddenMarkovModel.from_sorted_groups(VALUES, 3).run_baum_welch(VALUES, 10)
    marginal_hmm = HiddenMarkovModel(
        hmm.centre[:1], hmm.scale[:1], hmm.transitions, hmm.means[:, :1], hmm.covariances[:, :1, :1]
    )
    with_gaps = VALUES * [1, np.nan]
    with_gaps[-1] = np.nan

    probabilities = hmm.compute_state_probabilities(with_gaps)

    np.testing.assert_allclose(probabilities[:-1], marginal_hmm.compute_state_probabilities(VALUES[:-1, :1]))
    np.testing.assert_allclose(probabilities[-1], probabilities[-2] @ hmm.transitions)


def test_state_seen_only_on_last_day_keeps_transition_rows_normalised():
    values = np.append(np.random.default_rng(0).normal(50, 2, 59), 500)[:, None]

    hmm = HiddenMarkovModel.from_sorted_groups(values, 7).run_baum_welch(values, 50)

    np.testing.assert_allclose(hmm.transitions.sum(axis=1), 1)
    assert np.isfinite(hmm.compute_state_probabilities(values)).all()


def test_constant_and_collinear_inputs_give_positive_definite_covariances():
    values = np.column_stack([VALUES[:, 0], VALUES[:, 0], np.full(80, 3.0)])

    assert (
        np.linalg.eigvalsh(HiddenMarkovModel.from_sorted_groups(values, 7).run_baum_welch(values, 50).covariances).min()
        > 0
    )


@pytest.mark.parametrize(
    "invalid_fields",
    [
        {"transitions": np.array([[0.5, 0.5], [0, 0]])},
        {"means": np.full((2, 2), np.nan)},
        {"covariances": np.ones((2, 2, 2))},
    ],
)
def test_is_valid_rejects_invalid_parameters(invalid_fields):
    hmm = HiddenMarkovModel.from_sorted_groups(VALUES, 2)

    assert hmm.is_valid()
    assert not replace(hmm, **invalid_fields).is_valid()


def test_failed_refit_keeps_current_hmm():
    predictor = IndexPredictor(("aqi", "no2"), HiddenMarkovModel.from_sorted_groups(VALUES, 2))

    assert predictor.refit_hmm(np.full((80, len(SERIES_NAMES)), np.nan), 2).hmm is predictor.hmm


@given(arrays(float, (40, 2), elements=st.floats(0, 1e4, width=16)), st.integers(2, 7))
def test_state_probabilities_sum_to_one_for_any_input(values, state_count):
    initial_hmm = HiddenMarkovModel.from_sorted_groups(values, state_count)

    probabilities = (initial_hmm.run_baum_welch(values, 5) or initial_hmm).compute_state_probabilities(values)

    np.testing.assert_allclose(probabilities.sum(axis=1), 1)


def test_equations_3_and_4_match_worked_example():
    state_probability = np.array([0.2, 0.8, 0.2, 0.2, 0.89, 0.2, 0.2, 0.2, 0.9])
    aqi = np.array([50.0, 60, 90, 70, 100, 94, 70, 70, 80])
    start_indices = np.array([8])

    distance = compute_probability_differences(
        np.column_stack([state_probability, 1 - state_probability]), start_indices
    )

    # Days 4 and 1 match at distances 0.01 and 0.1, which give weights 2/3 and 1/3. Their changes are -6 and +30.
    assert forecast_from_nearest_days(distance, aqi, start_indices, 1, 2) == pytest.approx([80 - 4 + 10])


@given(arrays(float, 30, elements=st.floats(0, 500)), st.sampled_from([0.0, 1.0, 7.0]), st.integers(1, 6))
def test_matched_change_is_within_range_of_past_changes_despite_ties(aqi, distance, steps):
    changes = aqi[steps:21] - aqi[: 21 - steps]

    change = forecast_from_nearest_days(np.full((1, 30), distance), aqi, np.array([20]), steps, 10)[0] - aqi[20]

    assert changes.min() - 1e-9 <= change <= changes.max() + 1e-9
