"""Judging what was observed."""

import math
from collections.abc import Sequence

from echosight_firmware_bridge.hil.player import Observations, Trace
from echosight_firmware_bridge.hil.scenario import Limits
from echosight_runtime.data.results import Result
from echosight_runtime.selftest import Check


def latency_ms(trace: Trace) -> float:
    return math.inf if trace.answered_s is None else 1e3 * (trace.answered_s - trace.imaged_s)


def late(traces: Sequence[Trace], limits: Limits) -> list[Trace]:
    """The chips that missed the deadline with no fault to excuse them, slowest first."""
    missed = [each for each in traces if not each.excused and latency_ms(each) > limits.deadline_ms]
    return sorted(missed, key=latency_ms, reverse=True)


def judge(
    seen: Observations, local: Sequence[Result], limits: Limits, expected: int
) -> list[Check]:
    """`local` holds the local pipeline's results for the distinct chips, which then repeat."""
    refusals = Check(
        "bad messages",
        not seen.bad_accepted and seen.bad_refused >= seen.bad_sent,
        f"{seen.bad_refused} of {seen.bad_sent} refused, {seen.bad_accepted} accepted",
    )
    return [*(_judge_chips(seen.traces, local, limits, expected) if expected else ()), refusals]


def _deadline(traces: Sequence[Trace], limits: Limits) -> Check:
    if not (timed := [latency_ms(trace) for trace in traces if not trace.excused]):
        return Check("deadline", False, "faults delayed every chip, so none was timed")
    missed = len(late(traces, limits))
    slowest = f"took {max(timed):,.0f} ms" if max(timed) < math.inf else "was never answered"
    return Check(
        "deadline",
        missed <= limits.late_share * len(timed),
        f"{missed} of {len(timed)} ({missed / len(timed):.1%}) took over "
        f"{limits.deadline_ms:g} ms, of {limits.late_share:.1%} allowed; the slowest {slowest}",
    )


def _judge_chips(
    traces: Sequence[Trace], local: Sequence[Result], limits: Limits, expected: int
) -> list[Check]:
    answered = [
        (index, trace, trace.records[0]) for index, trace in enumerate(traces) if trace.records
    ]
    lost, doubled = expected - len(answered), sum(len(trace.records) > 1 for trace in traces)
    total = max(len(answered), 1)
    accuracy = sum(record.nearest == trace.sent.label for _, trace, record in answered) / total
    named = [
        result.prediction and (result.prediction.nearest, bool(result.focused.rounds))
        for result in local
    ]
    agreement = (
        sum(
            (record.nearest, bool(record.focus and record.focus.rounds))
            == named[index % len(named)]
            for index, _, record in answered
        )
        / total
    )
    restamped = sum(record.time != trace.sent.chip.time for _, trace, record in answered)
    checks = [
        _deadline(traces, limits),
        Check("loss", not lost, f"{lost} of {expected} chips have no result"),
        Check("duplicates", not doubled, f"{doubled} chips have more than one result"),
        Check("times", not restamped, f"{restamped} results lost their chip's time"),
        Check(
            "accuracy",
            accuracy >= limits.accuracy,
            f"{accuracy:.1%}, of {limits.accuracy:.1%} needed",
        ),
        Check(
            "agreement",
            agreement >= limits.agreement,
            f"{agreement:.1%} as the local pipeline, of {limits.agreement:.1%} needed",
        ),
    ]
    for side in ("port", "starboard"):
        errors = [
            record.position.distance_m(trace.sent.position) if record.position else math.inf
            for _, trace, record in answered
            if trace.sent.side == side
        ]
        worst = max(errors, default=math.inf)
        checks.append(
            Check(
                f"positions to {side}",
                worst <= limits.position_m,
                f"at worst {worst:.1f} m off, of {limits.position_m:g} allowed",
            )
        )
    return checks
