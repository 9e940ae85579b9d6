"""How much the autofocus gains, and how often it does harm, on chips known to be sharp."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import numpy as np
from scipy import fft

from echosight_runtime.arrays import ComplexArray, Rng
from echosight_runtime.chain import Chain
from echosight_runtime.data.chip import Chip
from echosight_runtime.errors import InputError
from echosight_runtime.focus.carrier import measure_carrier
from echosight_simulation.motion import blurred, with_phase_error
from echosight_train.dafi.borrowed_phase import pga_phase
from echosight_train.dafi.labelled_pairs import CLEAR_GAIN
from echosight_train.dafi.proposals import cropped
from echosight_train.dafi.regions import complex_image
from echosight_train.dafi.roc import area_under_curve
from echosight_train.plots import figure, save_json
from echosight_train.progress import progress

BLURS_RAD = (0.0, 0.7, 1.5, 2.5)
HARM = 0.05  # of coherence
LARGEST_PX = 256
TRIES = 20


@dataclass(frozen=True)
class Case:
    truth: ComplexArray
    image: ComplexArray
    phasors: ComplexArray
    """Centre the spectrum of both."""
    blur_rad: float

    def agreement(self, image: ComplexArray) -> tuple[float, float]:
        """An image's coherence with the truth, and the shift in pixels that gives it."""
        cross = (fft.fft(image * self.phasors) * fft.fft(self.truth * self.phasors).conj()).sum(
            axis=0
        )
        match = 8 * np.abs(fft.ifft(fft.fftshift(cross), 8 * len(cross)))
        shift = len(cross) * fft.fftfreq(len(match))[match.argmax()]
        coherence = match.max() / np.linalg.norm(image) / np.linalg.norm(self.truth)
        return min(float(coherence), 1.0), float(shift)  # rounding can take it past 1


class FocusScore(msgspec.Struct):
    """A loss is the mean of 1 - coherence squared."""

    loss_before: float
    loss: float
    loss_when_in_focus: float
    harmed: float
    moved: float
    gate_auc: float
    """Of the judge, on classic PGA's outputs against their inputs."""
    ms: float
    winners: dict[str, int]
    before: list[float]
    after: list[float]


def random_part(chip: Chip, largest_px: tuple[int, int], rng: Rng) -> ComplexArray:
    """Upright, and at most so many pixels in range and in azimuth. Only that part is read."""
    sides = largest_px[::-1] if chip.range_direction in ("left", "right") else largest_px
    for _ in range(TRIES):  # a part may lie in a border that holds no data
        top, left = (
            rng.integers(max(x - y, 0) + 1) for x, y in zip(chip.shape, sides, strict=True)
        )
        part = chip.image[top : top + sides[0], left : left + sides[1]]
        if np.mean(np.isfinite(part) & (part != 0)) > 0.9:
            break
    return complex_image(replace(chip, image=part), None).copy()


def blurred_cases(chips: Sequence[Chip], count: int) -> list[Case]:
    """Copies under random motion errors, a quarter of them with none."""
    if not chips:
        raise InputError("there are no chips to evaluate on")
    rng, cases = np.random.default_rng(0), []
    for index, chosen in enumerate(rng.permutation(np.resize(rng.permutation(len(chips)), count))):
        truth = random_part(chips[chosen], (LARGEST_PX, LARGEST_PX), rng)
        phasors, blur_rad = measure_carrier(truth).phasors, BLURS_RAD[index % 4]
        image = blurred(truth * phasors, blur_rad, rng) * phasors.conj()
        cases.append(Case(cropped(truth), cropped(image), cropped(phasors[None])[0], blur_rad))
    return cases


def score_focus(chain: Chain, cases: Sequence[Case]) -> FocusScore:
    rows, winners, seconds = [], Counter[str](), []
    for case in progress(cases, "cases", len(cases)):
        chip, began = Chip(case.image, range_direction="up"), time.perf_counter()
        [result] = chain.process([chip], None)
        seconds.append(time.perf_counter() - began)
        winners[result.focused.method] += 1
        centred = case.image * case.phasors
        ungated = (
            with_phase_error(centred, -pga_phase(centred, centred.shape[1])) * case.phasors.conj()
        )
        [approval] = chain.compare([(chip, Chip(ungated))])
        rows.append(
            (
                case.agreement(case.image)[0],
                *case.agreement(result.focused.image),
                case.agreement(ungated)[0],
                approval,
            )
        )
    before, after, shift, ungated_after, approvals = np.transpose(rows)
    gain, sharp = ungated_after**2 - before**2, np.array([case.blur_rad == 0 for case in cases])
    clear = np.abs(gain) > CLEAR_GAIN
    return FocusScore(
        loss_before=float(np.mean(1 - before**2)),
        loss=float(np.mean(1 - after**2)),
        loss_when_in_focus=float(np.mean(1 - after[sharp] ** 2)),
        harmed=float(np.mean(after < before - HARM)),
        moved=float(np.mean(np.abs(shift[after > 0.9]) > 2)),
        gate_auc=area_under_curve(approvals[clear], gain[clear] > 0),
        ms=1e3 * float(np.median(seconds)),
        winners=dict(winners.most_common()),
        before=before.round(3).tolist(),
        after=after.round(3).tolist(),
    )


def save_focus_scores(scores: dict[str, FocusScore], folder: Path) -> None:
    save_json(folder / "focus.json", scores)
    score = scores["default"]
    with figure(folder / "focus.png", 2) as (scatter, bars):
        scatter.scatter(score.before, score.after, s=8, alpha=0.5)
        scatter.plot([HARM, 1], [0, 1 - HARM], "r:", label="harmed below this")
        scatter.set(
            xlabel="coherence before", ylabel="coherence after", xlim=(0, 1.02), ylim=(0, 1.02)
        )
        scatter.legend()
        bars.barh(list(score.winners), list(score.winners.values()))
        bars.set(xlabel="chips won")
