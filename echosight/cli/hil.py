"""The `hil` command."""

from pathlib import Path
from typing import Annotated

import typer

from echosight.cli import options as o
from echosight.cli.daemon import Keys
from echosight.cli.options import say

app = typer.Typer()


@app.command()
def hil(
    scenario: Annotated[
        str,
        typer.Argument(
            help="A TOML file, or a shipped name: steady, faults, recorded, sonar, radio."
        ),
    ],
    target: Annotated[
        str | None, typer.Option(help="A daemon's address. By default, start one.")
    ] = None,
    keys: Keys = None,
    data: Annotated[
        Path, typer.Option(help="The folder that the scenario's paths start from.")
    ] = Path(),
    out: Annotated[Path, typer.Option(help="A folder for the JUnit XML and the report.")] = Path(
        "hil-report"
    ),
    bundle: o.BundleFolder = None,
    overrides: o.Overrides = None,
) -> None:
    """Test a daemon against a simulated vehicle, with faults."""
    import echosight_configs
    from echosight_firmware_bridge.endpoints import Endpoint
    from echosight_firmware_bridge.hil.harness import run_scenario
    from echosight_firmware_bridge.hil.scenario import Scenario
    from echosight_runtime.settings import load_settings

    path = echosight_configs.find("scenarios", scenario)
    plan, endpoint = (
        load_settings(path, Scenario, overrides or ()),
        Endpoint(target, keys) if target else None,
    )
    checks = run_scenario(path.stem, plan, data, bundle, endpoint, out)
    for check in checks:
        print(check)
    say(f"report: {out / 'report.html'}")
    raise typer.Exit(0 if all(check.passed for check in checks) else 1)
