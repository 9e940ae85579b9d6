"""Judging what was observed."""

import math
from collections.abc import Sequence

from echosight_firmware_bridge.hil.player import Observations, Trace
from echosight_firmware_bridge.hil.scenario import Limits
from echosight_runtime.data.results import Result
from echosight_runtime.selftest import Check


def latency_ms(trace: Trace) -> float:
    return math.inf if trace.answered_s is None else 1e3 * (trace.answered_s - trace.imaged_s)


def judge(
    seen: Observations, local: Sequence[Result], limits: Limits, expected: int
) -> list[Check]:
    """`local` holds the local pipeline's results for the distinct chips, which then repeat."""
    traces = seen.traces
    answered = [
        (index, trace, trace.records[0]) for index, trace in enumerate(traces) if trace.records
    ]
    timed = [latency_ms(trace) for trace in traces if not trace.excused]
    late = sum(ms > limits.deadline_ms for ms in timed)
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
        Check(
            "deadline",
            bool(timed) and late <= limits.late_share * len(timed),
            f"{late} of {len(timed)} took over {limits.deadline_ms:g} ms",
        ),
        Check("loss", not lost, f"{lost} of {expected} chips have no result"),
        Check("duplicates", not doubled, f"{doubled} chips have more than one result"),
        Check(
            "bad messages",
            not seen.bad_accepted and seen.bad_refused >= seen.bad_sent,
            f"{seen.bad_refused} of {seen.bad_sent} refused, {seen.bad_accepted} accepted",
        ),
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
