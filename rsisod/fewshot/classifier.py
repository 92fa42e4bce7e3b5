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
# The weight that each role's pixels have together.
WEIGHTS = {Role.EXAMPLE: 1.0, Role.RING: 0.65, Role.UNLIKE: 0.4, Role.GROUND: 2.0}
FIRST_GROUND = 0.25  # of that, while it is unknown which of the ground is like the examples
LOOKALIKES = 0.25  # the weight of the ground that passes for the examples
MAX_LOOKALIKE = 8.0  # how many times a mean pixel of the ground one of those may weigh
DOUBT = -0.9  # the logit from which ground no longer counts against the examples
STEPS = (3, 8, 3)
STEP_LENGTHS = (1.0, 0.5, 0.25, 0.125, 0.0625)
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
    """Fit one class, although the ground holds an unknown share of it."""
    ground, wanted, unlike = (roles == role for role in (Role.GROUND, Role.EXAMPLE, Role.UNLIKE))
    shares = np.array([WEIGHTS[role] for role in Role])[roles] / np.bincount(roles)[roles]
    solved = np.zeros(table.shape[1], np.float32)
    # First leave out, step by step, the ground that looks like the examples so far.
    for step in range(STEPS[0] + STEPS[1]):
        counts = FIRST_GROUND if step < STEPS[0] else table @ solved < DOUBT
        solved = _newton_step(table, solved, wanted, shares * np.where(ground, counts, ~unlike))
    # Then that ground widens the class, and holds it in place against the counter-examples. No
    # more of it may join now, or the class would grow without end.
    logits = table @ solved
    shares[ground & (logits >= DOUBT)] = 0
    candidates = ground & (logits > 0)
    for _ in range(STEPS[2]):
        alike = candidates & (table @ solved > 0)
        each = min(LOOKALIKES / max(alike.sum(), 1), MAX_LOOKALIKE / max(ground.sum(), 1))
        solved = _newton_step(table, solved, wanted | alike, np.where(alike, each, shares))
    # However hard they are to tell from the ground, most of the examples must be found again.
    solved[-1] -= min(np.percentile(table[wanted] @ solved, 25), 0) / _BIAS
    return solved


def _newton_step(
    table: Floats, solved: Floats, positive: NDArray[np.bool_], shares: NDArray[np.float64]
) -> Floats:
    weights = (shares / shares.sum()).astype(np.float32)
    logits = table @ solved
    probability = (1 + np.tanh(logits / 2)) / 2
    gradient = (weights * (probability - positive)) @ table + RIDGE * solved
    # Half of the rows, and a floor that damps the steps, give curvature enough.
    curvature = weights * (probability * (1 - probability) + 0.01)
    rows = table[::2] * np.sqrt(2 * curvature[::2, None])
    hessian = rows.T @ rows + RIDGE * np.eye(len(solved), dtype=np.float32)
    step = np.linalg.solve(hessian, gradient).astype(np.float32)
    change, signs = table @ step, np.where(positive, -1, 1)

    def loss(length: float) -> float:
        errors = np.logaddexp(0, signs * (logits - length * change))
        return float(weights @ errors + RIDGE / 2 * np.sum((solved - length * step) ** 2))

    # A whole step overshoots where it is surely wrong, as on a counter-example, and then swings.
    return np.asarray(solved - min(STEP_LENGTHS, key=loss) * step)
