"""Receiver operating characteristics."""

import numpy as np
from scipy import stats

from echosight_runtime.arrays import BoolArray, FloatArray


def area_under_curve(scores: FloatArray, positive: BoolArray) -> float:
    """The chance that a positive outscores a negative. One half if either kind is absent."""
    if positive.all() or not positive.any():
        return 0.5
    statistic = stats.mannwhitneyu(scores[positive], scores[~positive]).statistic
    return float(statistic / (positive.sum() * (~positive).sum()))


def curve(scores: FloatArray, positive: BoolArray) -> tuple[FloatArray, FloatArray]:
    """The false and true positive rates, as the threshold falls."""
    ranked = positive[np.argsort(-scores, kind="stable")]
    false, true = (np.r_[0, np.cumsum(kind)] / max(kind.sum(), 1) for kind in (~ranked, ranked))
    return false, true
