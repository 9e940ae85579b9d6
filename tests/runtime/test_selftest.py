"""The self-test fails when compiled code goes wrong, and names the step."""

import subprocess
import sys

import pytest

from echosight_runtime import known_results
from echosight_runtime.focus import correction, refocus
from echosight_runtime.selftest import self_test

WITH_AN_IMPOSSIBLE_SHORTLIST = """
from echosight_runtime.focus import shortlist
shortlist.MIN_NATS = 1e30
from echosight.cli import main
main()
"""


def test_a_changed_constant_fails_the_command_though_its_kernel_was_cached(pipeline):
    assert self_test(pipeline.chain).passed
    call = [sys.executable, "-c", WITH_AN_IMPOSSIBLE_SHORTLIST, "selftest"]
    done = subprocess.run(call, capture_output=True, text=True)
    assert done.returncode == 1
    assert "FAIL  autofocus" in done.stdout


def _wrong_way(image, phasors, phase, weight, corrected):
    return correction.remove_phase(image, phasors, -phase, weight, corrected)


def _off_by_a_fiftieth(function):
    def wrong(*arguments):
        result = function(*arguments)
        return (
            result._replace(evidence=result.evidence * 1.02)
            if isinstance(result, tuple)
            else result * 1.02
        )

    return wrong


@pytest.mark.parametrize(
    ("module", "name", "wrong", "check"),
    [
        (refocus, "remove_phase", _wrong_way, "autofocus"),
        (
            known_results,
            "corrected_versions",
            _off_by_a_fiftieth(known_results.corrected_versions),
            "evidence",
        ),
        (known_results, "cut_window", _off_by_a_fiftieth(known_results.cut_window), "window"),
    ],
)
def test_a_wrong_step_fails_its_check(pipeline, monkeypatch, module, name, wrong, check):
    monkeypatch.setattr(module, name, wrong)
    checks = known_results.check_results(pipeline.chain)
    assert next(each.name for each in checks if not each.passed) == check
