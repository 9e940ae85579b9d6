"""Whether a runner gives the answers that its network gave in torch."""

from typing import NamedTuple

import numpy as np

from echosight_runtime.arrays import FloatArray
from echosight_runtime.models.backends.runner import Runner
from echosight_runtime.models.bundle import KnownAnswers


class Agreement(NamedTuple):
    passed: bool
    detail: str


def check_answers(runner: Runner, known: KnownAnswers) -> Agreement:
    """Engines have been known to be wrong at one batch size only, so each is tried."""
    count = len(known.windows)
    errors = {
        size: relative_errors(runner(known.windows[-size:]), known.features[-size:]).max()
        for size in sorted({*range(1, min(runner.max_batch, count) + 1), count})
    }
    wrong = [size for size, error in errors.items() if error > known.tolerance]
    detail = f"largest error {max(errors.values()):.4f} of {known.tolerance:.4f} allowed"
    return Agreement(not wrong, f"{detail}; wrong at batch sizes {wrong}" if wrong else detail)


def relative_errors(features: FloatArray, expected: FloatArray) -> FloatArray:
    """One for each window."""
    found, wanted = (each.reshape(len(each), -1) for each in (features, expected))
    return np.linalg.norm(found - wanted, axis=1) / (np.linalg.norm(wanted, axis=1) + 1e-9)
