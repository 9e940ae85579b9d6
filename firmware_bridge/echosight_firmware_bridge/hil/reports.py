"""A run's verdict, for a CI system and for a person."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jinja2 import Environment, FileSystemLoader

from echosight_firmware_bridge.hil.checks import late, latency_ms
from echosight_firmware_bridge.hil.player import Observations, Trace
from echosight_firmware_bridge.hil.scenario import Scenario
from echosight_firmware_bridge.hil.side_scan import Line, body_matches
from echosight_runtime.data.records import Record
from echosight_runtime.files.atomic import whole_file
from echosight_runtime.selftest import Check

WIDTH, HEIGHT, DECADES = 820, 260, 5  # latency runs from 1 ms to 100 s
MAX_POINTS, MAX_LISTED = 5000, 20


class Mark(NamedTuple):
    x: float
    y: float
    label: str = ""


def write_reports(
    name: str,
    scenario: Scenario,
    seen: Observations,
    line: Line | None,
    checks: Sequence[Check],
    out: Path,
) -> None:
    facts = {
        "name": name,
        "checks": checks,
        "failures": sum(not check.passed for check in checks),
        "width": WIDTH,
        "height": HEIGHT,
        "limits": scenario.limits,
        "faults": sorted(scenario.faults, key=lambda fault: fault.at_s),
        "latency": _latency(scenario, seen.traces) if seen.traces else None,
        "line": _map(line, seen.line_records) if line else None,
    }
    templates = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True)
    for file in ("junit.xml", "report.html"):
        with whole_file(out / file) as draft:
            draft.write_text(templates.get_template(file).render(facts), "utf-8")


def thinned(traces: Sequence[Trace]) -> list[Trace]:
    """Of each run of chips the fastest and the slowest, with and without a fault to excuse it."""
    if len(traces) <= MAX_POINTS:
        return list(traces)
    kept, step = [], -(-4 * len(traces) // MAX_POINTS)
    for start in range(0, len(traces), step):
        for excused in (False, True):
            if run := [each for each in traces[start : start + step] if each.excused == excused]:
                kept += [min(run, key=latency_ms), max(run, key=latency_ms)]
    return kept


def _latency(scenario: Scenario, traces: Sequence[Trace]) -> dict[str, Any]:
    faults, limits = sorted(scenario.faults, key=lambda fault: fault.at_s), scenario.limits
    span_s = max([traces[-1].imaged_s, 1e-3, *(fault.at_s for fault in faults)])
    timed = sorted(latency_ms(trace) for trace in traces if not trace.excused)
    ranks = np.unique(np.linspace(0, len(timed) - 1, min(len(timed), MAX_POINTS)).astype(int))
    missed, tick_s = late(traces, limits), _round_step(span_s / 10)

    def across(time_s: float) -> float:
        return round(WIDTH * time_s / span_s, 1)

    def fate(trace: Trace) -> str:
        is_late = latency_ms(trace) > limits.deadline_ms
        return "excused" if trace.excused else "late" if is_late else "timely"

    return {
        "span_s": span_s,
        "decades": [Mark(0, _height(10**n), f"{10**n:,} ms") for n in range(DECADES)],
        "seconds": [
            Mark(across(n * tick_s), 0, f"{n * tick_s:g} s")
            for n in range(int(span_s / tick_s) + 1)
        ],
        "shares": [Mark(WIDTH * share / 100, 0, f"{share}%") for share in range(0, 101, 10)],
        "deadline": _height(limits.deadline_ms),
        "points": [
            Mark(across(t.imaged_s), _height(latency_ms(t)), fate(t)) for t in thinned(traces)
        ],
        "faults": [across(fault.at_s) for fault in faults],
        "ranked": [Mark(round(WIDTH * (n + 1) / len(timed), 1), _height(timed[n])) for n in ranks],
        "late_count": len(missed),
        "late": [(trace, latency_ms(trace)) for trace in missed[:MAX_LISTED]],
    }


def _map(line: Line, records: Sequence[Record]) -> dict[str, Any]:
    """North is up."""
    dive, contacts = line.dive, [each for each in records if each.detection]
    track = dive.place(np.linspace(0, dive.duration_s, 200))
    north_m, west_m = track.real.max() + dive.range_m, track.imag.min() - dive.range_m
    spans_m = np.array([np.ptp(track.imag), np.ptp(track.real)]) + 2 * dive.range_m
    scale = min(WIDTH / spans_m[0], 2 * HEIGHT / spans_m[1])

    def mark(place: complex) -> Mark:
        return Mark(
            round(scale * (place.imag - west_m), 1), round(scale * (north_m - place.real), 1)
        )

    bar_m = _round_step(100 / scale)
    return {
        "track": [mark(place) for place in track],
        "bodies": [mark(body.place) for body in line.bodies],
        "contacts": [
            mark(complex(*dive.origin.offset_m(c.position))) for c in contacts if c.position
        ],
        "bar": Mark(round(bar_m * scale, 1), 0, f"{bar_m:g} m"),
        "matches": body_matches(line, contacts),
    }


def _round_step(least: float) -> float:
    decade = 10.0 ** math.floor(math.log10(least))
    return next(decade * step for step in (1, 2, 5, 10) if decade * step >= least)


def _height(ms: float) -> float:
    return round(HEIGHT * (1 - min(math.log10(max(ms, 1)), DECADES) / DECADES), 1)
