"""Commands that take models to a board, and check them there."""

from pathlib import Path
from typing import Annotated

import typer

from echosight.cli import options as o
from echosight.cli.options import say, sensor_from

app = typer.Typer()
export = typer.Typer(
    help="Checkpoints to a bundle, and a bundle to TensorRT engines.", no_args_is_help=True
)
app.add_typer(export, name="export")


@export.command()
def bundle(
    out: Annotated[Path, typer.Option(help="The bundle's folder.")],
    extractor: Annotated[str, typer.Option(help="An FTL run's folder or checkpoint.")] = "shipped",
    judge: Annotated[str, typer.Option(help="A DAFI run's folder or checkpoint.")] = "shipped",
    chips: Annotated[
        Path | None, typer.Option(help="Your chips, to calibrate on in place of simulated ones.")
    ] = None,
    compact: Annotated[
        bool, typer.Option("--compact", help="Leave TensorRT's graphs to be derived.")
    ] = False,
    trial_windows: Annotated[
        int, typer.Option(min=32, help="The size of the accuracy check.")
    ] = 880,
    range_direction: o.RangeDirection = None,
    scale: o.Scale = None,
    pixel_spacing: o.PixelSpacing = None,
    sensor: o.SensorProfile = None,
) -> None:
    """Export, quantise and check both networks, and report on each graph."""
    from echosight_export.bundling import ExportOptions, export_bundle
    from echosight_train.runs import starting_point

    options = ExportOptions(
        chips, sensor_from(sensor, range_direction, scale, pixel_spacing), compact, trial_windows
    )
    reports = export_bundle(
        starting_point(extractor, "extractor"), starting_point(judge, "judge"), out, options
    )
    print(f"{'graph':28}{'MB':>7}{'CPU ms':>9}{'score':>10}{'torch':>10}{'changed':>9}")
    for each in reports:
        verdict = (
            "default" if each.default else "" if each.accurate else f"loses too much {each.measure}"
        )
        print(
            f"{f'{each.network} {each.target} {each.precision}':28}"
            f"{each.megabytes:7.2f}{each.cpu_ms:9.2f}"
            f"{each.score:10.3f}{each.torch_score:10.3f}{each.changed:9.2%}  {verdict}"
        )
    say(f"bundle: {out}")


@export.command()
def engine(
    bundle: Annotated[Path | None, typer.Argument(help="By default, the shipped one.")] = None,
    out: Annotated[
        Path | None, typer.Option(help="By default, the cache that the pipeline reads.")
    ] = None,
) -> None:
    """Build TensorRT engines for this machine."""
    from echosight_export.engines import EngineCache, default_folder
    from echosight_runtime.models.bundle import NETWORKS, Bundle

    models, cache = Bundle.load(bundle), EngineCache(out or default_folder())
    for name in NETWORKS:
        cache.engine(models, name)
        print(cache.path(models, name))
    if cache.folder != default_folder():
        say(f"to use them, set ECHOSIGHT_ENGINES={cache.folder.resolve()}")


@app.command()
def selftest(
    bundle: o.BundleFolder = None, backend: o.Backend = "auto", as_json: o.AsJson = False
) -> None:
    """Check known answers at every batch size, then report latency, versions and power mode."""
    import msgspec

    from echosight.pipeline import Pipeline
    from echosight_runtime.selftest import self_test

    with Pipeline(bundle, backend=backend, threads=1) as pipeline:
        outcome = self_test(pipeline.chain)
    if as_json:
        print(msgspec.json.encode(outcome).decode())
    else:
        print(f"bundle {outcome.bundle} on {outcome.backend} ({outcome.backend_reason})")
        for check in outcome.checks:
            print(check)
        for name, ms in outcome.latency_ms.items():
            print(f"{ms:7.2f} ms  {name}")
        print(", ".join(f"{name} {version}" for name, version in outcome.versions.items()))
        print(f"power mode: {outcome.power_mode}")
    raise typer.Exit(0 if outcome.passed else 1)
