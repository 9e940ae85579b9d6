"""The options that several commands share."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from echosight_runtime.errors import InputError

if TYPE_CHECKING:
    from echosight.batch.inputs import Reading
    from echosight_runtime.data.chip import Sensor

Inputs = Annotated[
    list[Path], typer.Argument(help="Files, or folders to search.", show_default=False)
]
RangeDirection = Annotated[
    Literal["up", "down", "left", "right"] | None,
    typer.Option(help="Where shadows point, for files that do not say."),
]
Scale = Annotated[
    Literal["amplitude", "power", "decibels"] | None,
    typer.Option(help="What the values of an image with no phase mean. By default, amplitude."),
]
PixelSpacing = Annotated[
    str | None, typer.Option(metavar="M[,M]", help="Metres a pixel: one figure, or range,azimuth.")
]
Grazing = Annotated[
    float | None,
    typer.Option(
        metavar="DEGREES", help="The angle between the line of sight and the ground: 0 to 90."
    ),
]
SensorProfile = Annotated[
    str | None,
    typer.Option(
        "--sensor",
        metavar="PROFILE",
        help="A TOML file of these facts about the sensor, or a shipped one: mstar, sentinel-1.",
    ),
]
ArrayName = Annotated[
    str | None, typer.Option("--array", metavar="NAME", help="Which array, in a file with several.")
]
Pairs = Annotated[
    Literal["iq", "polar"] | None,
    typer.Option(help="Whether two bands are I and Q, or magnitude and phase."),
]
Band = Annotated[
    int | None,
    typer.Option(min=1, metavar="N", help="Which band of a raster, or image of a stack."),
]
Window = Annotated[
    str | None, typer.Option(metavar="TOP,LEFT,ROWS,COLUMNS", help="Only this part of each scene.")
]
Echoes = Annotated[
    Literal["bright", "dark"] | None,
    typer.Option(help="What strong echoes look like in a picture; dark is inverted grey."),
]
SonarSettings = Annotated[
    list[str] | None,
    typer.Option(
        "--sonar",
        metavar="KEY=VALUE",
        help="A setting for side-scan recordings, such as crs=EPSG:32619 or "
        "mounting.forward_m=1.5, or a TOML file of them. May be repeated.",
    ),
]
BundleFolder = Annotated[
    Path | None, typer.Option("--bundle", help="Models other than the shipped ones.")
]
Backend = Annotated[
    Literal["auto", "onnxruntime", "tensorrt"], typer.Option(help="What runs the networks.")
]
Threads = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="How many threads. By default, one a core.")
]
Estimators = Annotated[
    list[str] | None,
    typer.Option(
        "--estimator",
        metavar="NAME",
        help="Refocus with only this estimator, such as pga. May be repeated.",
    ),
]
Overrides = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="KEY=VALUE", help="Change one setting of the file. May be repeated."
    ),
]
MergeDistance = Annotated[
    float,
    typer.Option(
        min=0, metavar="METRES", help="In the contact list, sightings this close are one contact."
    ),
]
ObjectLength = Annotated[
    int | None,
    typer.Option(
        min=8, max=512, metavar="PIXELS", help="A hint of the objects' length. By default, any."
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def sensor_from(
    profile: str | None,
    direction: RangeDirection,
    scale: Scale = None,
    spacing: str | None = None,
    grazing: Grazing = None,
) -> "Sensor":
    """A profile, with any flags laid over it."""
    import echosight_configs
    from echosight_runtime.data.chip import Sensor
    from echosight_runtime.settings import load_settings

    try:
        metres = [float(part) for part in spacing.split(",")] if spacing else []
    except ValueError:
        metres = [0.0] * 3
    # "0,2" is more likely a decimal comma than a pair.
    if len(metres) > 2 or min(metres, default=1) <= 0:
        raise typer.BadParameter(
            f"{spacing!r}; expected metres such as 0.2 or 0.2,0.25", param_hint="--pixel-spacing"
        )
    flags = Sensor(
        range_direction=direction,
        scale=scale,
        pixel_spacing=(metres[0], metres[-1]) if metres else None,
        grazing_deg=grazing,
    )
    stored = (
        load_settings(echosight_configs.find("sensors", profile), Sensor) if profile else Sensor()
    )
    return flags.over(stored)


def reading_from(
    sensor: "Sensor",
    array: ArrayName,
    pairs: Pairs,
    band: Band = None,
    window: Window = None,
    echoes: Echoes = None,
    sonar: SonarSettings = None,
) -> "Reading":
    from echosight.batch.inputs import Reading
    from echosight_runtime.files.readers.stored import Choice
    from echosight_runtime.settings import load_settings
    from echosight_runtime.sonar.pings import Sonar

    try:
        top, left, rows, columns = map(int, window.split(",")) if window else (0, 0, 0, 0)
    except ValueError:
        raise typer.BadParameter(
            f"{window!r}; expected four whole numbers, such as 0,0,2048,1024", param_hint="--window"
        ) from None
    part = (top, left, rows, columns) if window else None
    files = [Path(each) for each in sonar or () if "=" not in each]
    if len(files) > 1:
        raise typer.BadParameter("expected KEY=VALUE, or one TOML file", param_hint="--sonar")
    overrides = [each for each in sonar or () if "=" in each]
    settings = load_settings(files[0] if files else None, Sonar, overrides)
    return Reading(sensor, Choice(array, pairs, band, part, echoes, settings))


def say(message: str) -> None:
    """Messages go to standard error, so that standard output is only ever results."""
    print(message, file=sys.stderr)


def files_from(inputs: list[Path], out: Path | None = None) -> list[Path]:
    from echosight_runtime.files.readers.folders import image_files

    if files := image_files(inputs, leaving_out=out):
        return files
    raise InputError(f"{', '.join(map(str, inputs))}: no images there")
