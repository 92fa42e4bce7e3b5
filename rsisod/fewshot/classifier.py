"""Logistic regression from positive and unlabelled pixels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rsisod.fewshot.chips import Role

Floats = NDArray[np.float32]

# The deviation that each map's features are scaled to, in the order of `FeatureGraph.features`.
# A few examples are told from the rest by almost anything, so the plainest features come cheapest.
GAINS = (3.0, 6.0, 1.0, 1.0, 1.0, 0.5, 1.0)
RIDGE = 0.3
WEIGHTS = {Role.EXAMPLE: 1.0, Role.RING: 0.65, Role.UNLIKE: 2.0, Role.GROUND: 2.0}
FIRST_STEPS, STEPS = 3, 11
FIRST_GROUND = 0.25  # of its weight, while it is unknown which of the ground is like the examples
LOOKALIKE = -0.9  # the logit from which ground no longer counts against the examples
_BIAS = 10.0  # as a feature so large, the ridge leaves it nearly free


class Classifier(NamedTuple):
    """One linear classifier for each of C classes.

    Attributes:
        weights: C×K for each map of K features.
        bias: C.
        typical: The median logit in each class's examples.
    """

    weights: list[Floats]
    bias: Floats
    typical: list[float]


def fit(features: Sequence[Floats], samples: NDArray[np.void], labels: Sequence[int]) -> Classifier:
    """Tell the examples of each of `labels` from all else. `features` have a row a sample."""
    scales = []
    for gain, values in zip(GAINS, features, strict=True):
        deviations = values.std(axis=0)
        scales.append(gain / (deviations + 0.05 * deviations.mean() + 1e-3))
    raw, scale = np.concatenate(features, axis=1), np.concatenate(scales)
    mean = raw.mean(axis=0)
    table = np.column_stack([(raw - mean) * scale, np.full(len(raw), _BIAS, np.float32)])
    solved, typical = [], []
    for label in labels:
        rival = (samples["role"] == Role.EXAMPLE) & (samples["label"] != label)
        roles = np.where(rival, Role.UNLIKE, samples["role"])
        solved.append(_solve(table, roles))
        typical.append(float(np.median(table[roles == Role.EXAMPLE] @ solved[-1])))
    weights = np.stack(solved)[:, :-1] * scale
    bias = np.stack(solved)[:, -1] * _BIAS - weights @ mean
    return Classifier(np.split(weights, np.cumsum([*map(len, scales[:-1])]), axis=1), bias, typical)


def _solve(table: Floats, roles: NDArray[np.integer]) -> Floats:
    """Take Newton steps, leaving out at each the ground that looks like the examples so far.

    Counting that ground as examples too would let the class grow without end.
    """
    ground, wanted = roles == Role.GROUND, roles == Role.EXAMPLE
    totals = np.array([WEIGHTS[role] for role in Role])
    shares = (totals[roles] / np.bincount(roles)[roles]).astype(np.float32)
    solved = np.zeros(table.shape[1], np.float32)
    ridge = RIDGE * np.eye(len(solved), dtype=np.float32)
    for step in range(STEPS):
        logits = table @ solved
        weights = shares.copy()
        weights[ground] *= FIRST_GROUND if step < FIRST_STEPS else logits[ground] < LOOKALIKE
        weights /= weights.sum()
        probability = (1 + np.tanh(logits / 2)) / 2
        gradient = (weights * (probability - wanted)) @ table + RIDGE * solved
        # Half of the rows, and a floor that damps the steps, give curvature enough.
        curvature = weights * (probability * (1 - probability) + 0.01)
        rows = table[::2] * np.sqrt(2 * curvature[::2, None])
        solved -= np.linalg.solve(rows.T @ rows + ridge, gradient)
    return solved
