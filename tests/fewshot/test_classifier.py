"""The solver of `--like`, on made features."""

import numpy as np
from scipy.optimize import minimize

from rsisod.fewshot.classifier import RIDGE, _newton_step


def test_steps_from_a_surely_wrong_start_settle_at_the_least_loss():
    rng = np.random.default_rng(0)
    table = rng.normal(0, 10, (2000, 4)).astype(np.float32)
    positive = table[:, 0] + rng.normal(0, 30, len(table)) > 0

    def loss(weights):
        errors = np.logaddexp(0, np.where(positive, -1, 1) * (table @ weights))
        return errors.mean() + RIDGE / 2 * weights @ weights

    solved = np.array([-1, 1, 0, 0], np.float32)
    for _ in range(8):
        solved = _newton_step(table, solved, positive, np.ones(len(table)))
    np.testing.assert_allclose(solved, minimize(loss, np.zeros(4)).x, atol=0.005)
