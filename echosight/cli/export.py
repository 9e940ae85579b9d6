"""Commands that take models to a board, and check them there."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from echosight.cli import options as o
from echosight.cli.options import say, sensor_from

app = typer.Typer()
export = typer.Typer(
    help="Checkpoints to a bundle, and a bundle to TensorRT engines.", no_args_is_help=True
)
app.add_typer(export, name="export")

Source = Annotated[str, typer.Option(help="A run's folder, a checkpoint or a bundle.")]
Precision = Annotated[
    Literal["auto", "int8", "float16", "float32"],
    typer.Option(help="By default, the narrowest that kept its accuracy on export."),
]


@export.command()
def bundle(
    out: Annotated[Path, typer.Option(help="The bundle's folder.")],
    extractor: Source = "shipped",
    judge: Source = "shipped",
    detector: Source = "shipped",
    chips: Annotated[
        Path | None, typer.Option(help="Your chips, to calibrate on in place of simulated ones.")
    ] = None,
    compact: Annotated[
        bool, typer.Option("--compact", help="Leave TensorRT's graphs to be derived.")
    ] = False,
    trial_windows: Annotated[
        int, typer.Option(min=32, metavar="N", help="How many windows the check of accuracy uses.")
    ] = 880,
    range_direction: o.RangeDirection = None,
    scale: o.Scale = None,
    pixel_spacing: o.PixelSpacing = None,
    sensor: o.SensorProfile = None,
) -> None:
    """Make a bundle of models from checkpoints.

    Quantises and checks the networks, and compares each new one with the shipped one.
    """
    from echosight_runtime.models.backends.onnx_runtime import refuse_offline_cores

    refuse_offline_cores()  # the quantiser imports onnxruntime
    from echosight_export.bundling import ExportOptions, export_bundle
    from echosight_runtime.models.bundle import NetworkName
    from echosight_train.runs import starting_point

    options = ExportOptions(
        chips, sensor_from(sensor, range_direction, scale, pixel_spacing), compact, trial_windows
    )
    sources: dict[NetworkName, str] = {"extractor": extractor, "judge": judge, "detector": detector}
    reports, comparisons = export_bundle(
        {name: starting_point(each, name) for name, each in sources.items() if each != "shipped"},
        out,
        options,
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
    for name, measure, simulated, score, shipped, worse in comparisons:
        verdict = ", which is better" if worse else ""
        data = "simulated data" if simulated else "your chips"
        print(
            f"{name}: {measure} {score:.3f} on {data}, "
            f"against {shipped:.3f} for the shipped one{verdict}"
        )
    say(f"bundle: {out}")


@export.command()
def engine(
    bundle: Annotated[Path | None, typer.Argument(help="By default, the shipped one.")] = None,
    out: Annotated[
        Path | None, typer.Option(help="By default, the cache that the pipeline reads.")
    ] = None,
    precision: Precision = "auto",
) -> None:
    """Build TensorRT engines for this machine."""
    from echosight_export.engines import EngineCache, default_folder
    from echosight_runtime.models.bundle import Bundle

    models, cache = Bundle.load(bundle), EngineCache(out or default_folder())
    for name in models.networks:
        chosen = models.network(name).tensorrt_precision if precision == "auto" else precision
        cache.engine(models, name, chosen)
        print(cache.path(models, name, chosen))
    if cache.folder != default_folder():
        say(f"to use them, set ECHOSIGHT_ENGINES={cache.folder.resolve()}")


@app.command()
def selftest(
    bundle: o.BundleFolder = None,
    backend: o.Backend = "auto",
    precision: Precision = "auto",
    as_json: o.AsJson = False,
) -> None:
    """Check that this machine gives the right answers.

    Also prints the latency, the versions and the power mode.
    """
    import msgspec

    from echosight.opening import open_chain
    from echosight_runtime.selftest import Check, self_test

    with open_chain(bundle, backend, threads=1, precision=precision) as chain:
        outcome = self_test(chain)
        on_cpu = [n for n in chain.bundle.networks if chain.backend.runner(n).backend != "tensorrt"]
    if backend == "tensorrt" and on_cpu:
        outcome.checks.append(Check("tensorrt", False, f"on the CPU: {', '.join(on_cpu)}"))
        outcome.passed = False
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
