"""Runs the benchmarks, printing one JSON line a measurement. Use a quiet machine."""

import argparse
import importlib
import json
import os
from pathlib import Path

os.environ.setdefault("OMP_NUM_THREADS", "1")

# Enrolment comes first, because it reads its peak memory from this process.
USUAL = (
    "enrolment",
    "chain",
    "files",
    "commands",
    "training",
    "daemon",
    "scenes",
    "recognition",
    "detection",
)
LONG = ("endurance", "fuzz", "ablation", "sonar", "teaching", "threads", "topside", "papers")

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("sections", nargs="*", help=f"of {USUAL + LONG}; by default, all but {LONG}")
parser.add_argument("--data", type=Path, help="real imagery, laid out as docs/development.md says")
arguments = parser.parse_args()
for section in arguments.sections or USUAL:
    for row in importlib.import_module(f"benchmarks.{section}").measure(arguments.data):
        rounded = {key: round(value, 3) for key, value in row.items() if isinstance(value, float)}
        print(json.dumps({"section": section} | row | rounded), flush=True)
