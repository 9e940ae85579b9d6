"""Training steps, and export."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.meters import Row, cold
from echosight_train.checkpoint import Checkpoint

STEPS = 20
SIMULATED = {
    "ftl": ["engines=[{kind='vehicles', classes=50}]", "finishing_windows=16"],
    "dafi": ["simulated_share=1", "validation_cases=2"],
}


def measure(data: Path | None) -> Iterator[Row]:
    with TemporaryDirectory() as folder:
        for kind, settings in SIMULATED.items():
            flags = [f"--set={setting}" for setting in (*settings, f"schedule.steps={STEPS}")]
            figures = cold("train", kind, "finetune", "--out", Path(folder, kind), *flags)
            state = Checkpoint.load(next(Path(folder, kind).rglob("state.safetensors")), "state")
            yield {
                "command": f"train {kind}",
                **figures,
                "s_a_step": state.facts["seconds"] / STEPS,
            }
        yield {
            "command": "export bundle",
            **cold("export", "bundle", "--out", Path(folder, "bundle")),
        }
