"""A Gaussian hidden Markov model, fitted by hmmlearn, validated here and stored as plain arrays."""

import logging
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

MIN_COMPLETE_DAYS = 30
# Priors, in pseudo-observations. They keep transition probabilities positive and covariances non-singular.
PRIOR_TRANSITION_COUNT = 0.1
PRIOR_MEAN_WEIGHT = 0.01
PRIOR_VARIANCE = 0.2
# Standardised inputs are clipped to this, because every state's density underflows further out.
MAX_Z_SCORE = 6

# With priors the likelihood can fall between iterations, which hmmlearn reports as a warning.
logging.getLogger("hmmlearn").setLevel(logging.ERROR)


@dataclass(frozen=True)
class HiddenMarkovModel:
    """A full-covariance Gaussian HMM over standardised inputs, so that the inputs' units do not matter.

    The field names are keys in stored fits.
    """

    centre: NDArray  # [input]: subtracted to standardise
    scale: NDArray  # [input]: divided by to standardise
    transitions: NDArray  # [state, next state]
    means: NDArray  # [state, input]
    covariances: NDArray  # [state, input, input]

    @classmethod
    def from_sorted_groups(cls, values: NDArray, state_count: int) -> Self:
        """Build a deterministic initial model for Baum–Welch from `values` [day, input].

        The complete days are sorted by the first input and split into equal groups, one for each state.
        """
        values = values[np.isfinite(values).all(axis=1)]
        centre = values.mean(axis=0)
        scale = np.where(np.ptp(values, axis=0) > 0, values.std(axis=0), 1)
        sorted_values = values[np.argsort(values[:, 0], kind="stable")]
        groups = np.array_split((sorted_values - centre) / scale, state_count)
        residuals = np.vstack([group - group.mean(axis=0) for group in groups])
        pooled_covariance = residuals.T @ residuals / len(residuals) + 0.05 * np.eye(len(centre))
        means = np.array([group.mean(axis=0) for group in groups])
        transitions = (np.eye(state_count) + 1 / state_count) / 2
        return cls(centre, scale, transitions, means, np.tile(pooled_covariance, (state_count, 1, 1)))

    def run_baum_welch(self, values: NDArray, iterations: int) -> Self | None:
        """Fit a new model on the complete days of `values` [day, input], starting from this one.

        Returns None if there are fewer than MIN_COMPLETE_DAYS such days, or if the fit fails or is invalid.
        """
        from hmmlearn.hmm import GaussianHMM

        complete_days = self._standardize_inputs(values[np.isfinite(values).all(axis=1)])
        if len(complete_days) < MIN_COMPLETE_DAYS:
            return None
        state_count, input_count = self.means.shape
        estimator = GaussianHMM(
            state_count,
            "full",
            transmat_prior=1 + PRIOR_TRANSITION_COUNT,
            means_weight=PRIOR_MEAN_WEIGHT,
            covars_prior=PRIOR_VARIANCE * np.eye(input_count),
            covars_weight=input_count + 1,
            n_iter=iterations,
            tol=0.5,
            params="tmc",
            init_params="",
            implementation="scaling",
        )
        try:
            estimator.startprob_ = np.full(state_count, 1 / state_count)
            estimator.transmat_ = self.transitions
            estimator.means_ = self.means
            estimator.covars_ = self.covariances
            estimator.fit(complete_days)
        except ValueError:
            return None
        fitted = replace(self, transitions=estimator.transmat_, means=estimator.means_, covariances=estimator.covars_)
        return fitted if fitted.is_valid() else None

    def is_valid(self) -> bool:
        """Return whether all parameters are finite, transitions positive and normalised, and covariances definite.

        hmmlearn's `converged` is no substitute: it is also true of a broken fit that ran out of iterations.
        """
        return bool(
            all(np.isfinite(array).all() for array in (self.transitions, self.means, self.covariances))
            and (self.transitions > 0).all()
            and np.allclose(self.transitions.sum(axis=1), 1)
            and np.linalg.eigvalsh(self.covariances).min() > 1e-9
        )

    def compute_state_probabilities(self, values: NDArray) -> NDArray:
        """Compute filtered probabilities [day, state] from `values` [day, input], marginalising missing inputs.

        Each day's probabilities depend only on that day and earlier ones.
        """
        from airq_core.models.ghmm.forward import run_forward_algorithm

        standardized = self._standardize_inputs(values)
        is_observed = np.isfinite(standardized)
        bitmasks = is_observed @ (1 << np.arange(is_observed.shape[1]))  # [day]: one bit for each observed input
        log_density = np.zeros((len(values), len(self.means)))
        for bitmask in np.unique(bitmasks[bitmasks > 0]):
            day_mask = bitmasks == bitmask
            input_mask = is_observed[day_mask.argmax()]
            covariances = self.covariances[:, input_mask][:, :, input_mask]
            deviations = standardized[day_mask][:, input_mask] - self.means[:, None, input_mask]
            squared_mahalanobis = (deviations @ np.linalg.inv(covariances) * deviations).sum(axis=-1)
            log_density[day_mask] = -(squared_mahalanobis.T + np.linalg.slogdet(covariances)[1]) / 2
        relative_density = np.exp(log_density - log_density.max(axis=1, keepdims=True))
        return run_forward_algorithm(relative_density, self.transitions)

    def _standardize_inputs(self, values: NDArray) -> NDArray:
        """Convert `values` [day, input] to z-scores, clipped to ±MAX_Z_SCORE."""
        return np.clip((values - self.centre) / self.scale, -MAX_Z_SCORE, MAX_Z_SCORE)
