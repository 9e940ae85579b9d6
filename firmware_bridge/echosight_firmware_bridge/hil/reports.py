"""A run's verdict, for a CI system and for a person."""

import math
from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, FileSystemLoader

from echosight_firmware_bridge.hil.checks import latency_ms
from echosight_firmware_bridge.hil.player import Trace
from echosight_firmware_bridge.hil.scenario import Scenario
from echosight_runtime.files.atomic import whole_file
from echosight_runtime.selftest import Check

WIDTH, HEIGHT, DECADES = 820, 260, 5  # latency runs from 1 ms to 100 s
MAX_POINTS = 5000


def write_reports(
    name: str, scenario: Scenario, traces: Sequence[Trace], checks: Sequence[Check], out: Path
) -> None:
    shown = traces[:: -(-len(traces) // MAX_POINTS) or 1]
    span_s = max(
        [trace.imaged_s for trace in traces] + [fault.at_s for fault in scenario.faults] + [1e-3]
    )
    ordered = sorted(latency_ms(trace) for trace in shown if not trace.excused)
    facts = {
        "name": name,
        "checks": checks,
        "failures": sum(not check.passed for check in checks),
        "size": (WIDTH, HEIGHT),
        "span_s": span_s,
        "ticks": [(10**decade, _height(10**decade)) for decade in range(DECADES)],
        "deadline": _height(scenario.limits.deadline_ms),
        "points": [
            (round(WIDTH * t.imaged_s / span_s, 1), _height(latency_ms(t)), t.excused)
            for t in shown
        ],
        "faults": [
            (round(WIDTH * fault.at_s / span_s, 1), fault.kind) for fault in scenario.faults
        ],
        "ranked": [
            (round(WIDTH * (i + 1) / len(ordered), 1), _height(ms)) for i, ms in enumerate(ordered)
        ],
    }
    templates = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True)
    for file in ("junit.xml", "report.html"):
        with whole_file(out / file) as draft:
            draft.write_text(templates.get_template(file).render(facts), "utf-8")


def _height(ms: float) -> float:
    return round(HEIGHT * (1 - min(math.log10(max(ms, 1)), DECADES) / DECADES), 1)
