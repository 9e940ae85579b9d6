"""The daemon and its clients."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from echosight.cli import options as o
from echosight.cli.options import files_from, reading_from, say, sensor_from
from echosight.cli.printing import print_records
from echosight_runtime.errors import InputError

if TYPE_CHECKING:
    from echosight_firmware_bridge.client import Client
    from echosight_runtime.daemon.health import Health, LinkState
    from echosight_runtime.data.chip import Metadata

app = typer.Typer()

Address = Annotated[
    str | None,
    typer.Option(
        envvar="ECHOSIGHT_ADDRESS",
        help="ipc://PATH or tcp://HOST:PORT. By default, this user's daemon.",
    ),
]
Keys = Annotated[
    Path | None, typer.Option(envvar="ECHOSIGHT_KEYS", help="A folder from `echosight keys`.")
]
Timeout = Annotated[
    float, typer.Option(min=0.1, metavar="SECONDS", help="How long to wait for the daemon.")
]


@app.command()
def serve(
    profile: Annotated[
        str | None,
        typer.Argument(help="A TOML file of settings, or a shipped one: sonar-auv, radar-drone."),
    ] = None,
    folder: Annotated[
        Path | None, typer.Option(help="Where the mission log and the socket go.")
    ] = None,
    gallery: Annotated[Path | None, typer.Option(help="From `echosight enroll`.")] = None,
    overrides: o.Overrides = None,
) -> None:
    """Run the onboard daemon until it is told to stop."""
    import msgspec

    import echosight_configs
    from echosight_export.engines import cached_engine
    from echosight_firmware_bridge import serving
    from echosight_runtime.daemon.logs import log_as_json
    from echosight_runtime.settings import load_settings

    path = echosight_configs.find("daemon", profile) if profile else None
    paths = {
        name: str(given) for name, given in (("folder", folder), ("gallery", gallery)) if given
    }
    settings = msgspec.structs.replace(
        load_settings(path, serving.Profile, overrides or ()), **paths
    )
    log_as_json()
    raise typer.Exit(0 if serving.serve(settings, cached_engine) else 1)


@app.command()
def send(
    inputs: o.Inputs,
    detect: Annotated[
        bool, typer.Option("--detect", help="The inputs are scenes: find their objects.")
    ] = False,
    label: Annotated[
        str | None, typer.Option(help="Also enrol them as examples of this class.")
    ] = None,
    boxes: Annotated[
        bool, typer.Option("--boxes", help="Also teach from their YOLO, COCO or VOC annotations.")
    ] = False,
    address: Address = None,
    keys: Keys = None,
    timeout: Timeout = 10.0,
    range_direction: o.RangeDirection = None,
    scale: o.Scale = None,
    pixel_spacing: o.PixelSpacing = None,
    grazing: o.Grazing = None,
    sensor: o.SensorProfile = None,
    array: o.ArrayName = None,
    pairs: o.Pairs = None,
    band: o.Band = None,
    window: o.Window = None,
    echoes: o.Echoes = None,
    sonar: o.SonarSettings = None,
    overrides: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="KEY=VALUE",
            help="Anything that a sidecar can say, such as geometry.side=both.",
        ),
    ] = None,
) -> None:
    """Send files to the daemon.

    Prints its results as JSON lines. An image may have up to 32 MiB of pixels.
    """
    from echosight.batch.send import Sending

    if label and (detect or boxes):
        raise InputError("--label enrols chips, so it cannot go with --detect or --boxes")
    if boxes and window:
        raise InputError("annotations are of whole scenes, so --boxes cannot go with --window")
    flags = sensor_from(None, range_direction, scale, pixel_spacing, grazing)
    reading = reading_from(flags, array, pairs, band, window, echoes, sonar)
    files, metadata = files_from(inputs), _metadata(sensor, overrides or [])
    with _client(address, keys, timeout) as client:
        sending = Sending(client, reading, metadata, say, detect or boxes, label, boxes)
        print_records(sending.results(files), len(files))


@app.command()
def status(
    address: Address = None, keys: Keys = None, timeout: Timeout = 3.0, as_json: o.AsJson = False
) -> None:
    """Show the daemon's counts, queue, latency and models."""
    with _client(address, keys, timeout) as client:
        _show(client.status(), as_json)


@app.command()
def reload(
    gallery: Annotated[Path | None, typer.Option(help="A gallery on the daemon's machine.")] = None,
    bundle: Annotated[Path | None, typer.Option(help="A bundle of models on its machine.")] = None,
    as_saved: Annotated[
        bool, typer.Option("--as-saved", help="Set aside what the field added to that gallery.")
    ] = False,
    address: Address = None,
    keys: Keys = None,
    timeout: Timeout = 10.0,
) -> None:
    """Swap the running daemon's gallery or bundle. A bad one leaves the old in service."""
    if not (gallery or bundle):
        raise InputError("give --gallery, --bundle or both")
    if as_saved and not gallery:
        raise InputError("--as-saved needs --gallery")
    gallery, bundle = (path and path.absolute() for path in (gallery, bundle))
    with _client(address, keys, timeout) as client:
        _show(client.reload(gallery, bundle, as_saved), False)


@app.command()
def mission(
    name: Annotated[str | None, typer.Argument(help="By default, the next number.")] = None,
    address: Address = None,
    keys: Keys = None,
    timeout: Timeout = 10.0,
) -> None:
    """Start a new mission in the running daemon. Ids may then be used again."""
    with _client(address, keys, timeout) as client:
        _show(client.start_mission(name), False)


@app.command("keys")
def make_keys(folder: Annotated[Path, typer.Argument(help="A new folder for the keys.")]) -> None:
    """Make the keys that a daemon needs to be reached over a network."""
    from echosight_firmware_bridge import endpoints

    endpoints.make_keys(folder)
    say(
        f"In {folder}: the daemon needs server.key_secret and client.key; "
        "a client, client.key_secret and server.key."
    )


def _client(address: str | None, keys: Path | None, timeout_s: float) -> "Client":
    from echosight_firmware_bridge.client import Client

    return Client(address, keys, timeout_s)


def _metadata(profile: str | None, overrides: list[str]) -> "Metadata":
    import echosight_configs
    from echosight_runtime.data.chip import Metadata
    from echosight_runtime.settings import load_settings

    path = echosight_configs.find("sensors", profile) if profile else None
    if (metadata := load_settings(path, Metadata, overrides)).id:
        raise InputError("an id belongs to one file, so only its sidecar can give one")
    return metadata


def _show(health: "Health", as_json: bool) -> None:
    import msgspec

    if as_json:
        print(msgspec.json.encode(health).decode())
        return
    rows = {
        "state": f"{health.state}, up {health.uptime_s:.0f} s",
        "mission": health.mission,
        "chips": f"{health.received} received, {health.waiting} waiting, {health.results} results",
        "pings": f"{health.pings_held} on their way into strips",
        "since start": ", ".join(f"{count} {name}" for name, count in health.since_start.items()),
        "latency": ", ".join(f"{name} {ms:g} ms" for name, ms in health.latency_ms.items()),
        "mission log": f"{health.used_mb:g} MB",
        "bundle": f"{health.bundle} on {health.backend}",
        "gallery": health.gallery and f"{health.gallery}: {', '.join(health.classes)}",
    }
    rows |= {name: _link_line(link) for name, link in health.links.items()}
    for name, value in (*rows.items(), *(("warning", each) for each in health.warnings)):
        print(f"{name:12} {value or 'none'}")


def _link_line(link: "LinkState") -> str:
    figures = (f"{name} {value:.10g}" for name, value in link.figures.items())
    return ", ".join([link.detail if link.ok else f"NOT OK: {link.detail}", *figures])
