"""Fixed few-shot episodes, on which one extractor is set against another."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from echosight_runtime.arrays import FloatArray, IntArray, Rng
from echosight_runtime.recognition.framing import choose_framing
from echosight_runtime.recognition.window import cut_window
from echosight_train.ftl.episodes import Episodes, gallery_guesses
from echosight_train.ftl.surveys import simulated_survey

SHOTS, QUERIES, EPISODES = 5, 15, 400


class Quiz(NamedTuple):
    windows: FloatArray
    """(chips, 1, side, side)"""
    episodes: Episodes
    """Its examples and its queries both index `windows`."""

    @classmethod
    def within(
        cls, amplitudes: Sequence[FloatArray], classes: IntArray, side: int, count: int, rng: Rng
    ) -> "Quiz":
        episodes = Episodes.draw(classes, None, None, SHOTS, QUERIES, count, rng)
        return cls(framed_windows(amplitudes, side), episodes)


def simulated_quizzes(surveys: int, side: int, rng: Rng) -> list[Quiz]:
    """Of objects that no recipe trains on, by radar and by sonar in turn."""
    quizzes = []
    for number in range(surveys):
        examples = simulated_survey(100 + number, rng)
        amplitudes = [each.amplitude for each in examples]
        classes = np.array([int(each.label) for each in examples])
        quizzes.append(Quiz.within(amplitudes, classes, side, max(1, EPISODES // surveys), rng))
    return quizzes


def answers(
    quizzes: Sequence[Quiz], embed: Callable[[FloatArray], FloatArray]
) -> tuple[float, IntArray]:
    """The accuracy in percent with enrolment's head, and every guess."""
    guesses, truths = [], []
    for windows, episodes in quizzes:
        features = embed(windows)
        guesses.append(gallery_guesses(features, features, episodes).ravel())
        truths.append(episodes.truths.ravel())
    guessed = np.concatenate(guesses)
    return 100 * float(np.mean(guessed == np.concatenate(truths))), guessed


def framed_windows(amplitudes: Sequence[FloatArray], side: int) -> FloatArray:
    framing = choose_framing(amplitudes)
    return np.array([cut_window(amplitude, framing, side) for amplitude in amplitudes])[:, None]
