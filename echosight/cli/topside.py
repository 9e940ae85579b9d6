"""The `topside` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from echosight.cli import options as o
from echosight.cli.options import say
from echosight_runtime.errors import InputError

if TYPE_CHECKING:
    from echosight_firmware_bridge.topside.arrival import Arrival

app = typer.Typer()


@app.command()
def topside(
    address: Annotated[
        str, typer.Argument(help="udpin:HOST:PORT, udpout:HOST:PORT or serial:DEVICE:BAUD.")
    ],
    out: Annotated[Path, typer.Option(help="The GeoJSON file to keep current.")] = Path(
        "topside.geojson"
    ),
    signing_key: Annotated[
        Path | None, typer.Option(help="The file of the key that the daemon signs with.")
    ] = None,
    system: Annotated[
        int, typer.Option(min=1, max=255, metavar="ID", help="Topside's own system id.")
    ] = 254,
    component: Annotated[
        int, typer.Option(min=1, max=255, metavar="ID", help="Topside's own component id.")
    ] = 25,
    as_json: o.AsJson = False,
) -> None:
    """Receive contacts at the ground station, over MAVLink."""
    import json
    import signal
    from threading import Event

    import msgspec

    from echosight_firmware_bridge.mavlink.codec import Codec, Component
    from echosight_firmware_bridge.mavlink.settings import Address
    from echosight_firmware_bridge.mavlink.transport import open_transport
    from echosight_firmware_bridge.topside.contact_file import ContactFile
    from echosight_firmware_bridge.topside.inbox import Inbox
    from echosight_firmware_bridge.topside.station import Station

    def show(arrival: "Arrival") -> None:
        print(json.dumps(msgspec.to_builtins(arrival)) if as_json else arrival.line(), flush=True)

    place, codec = Address.parse(address), Codec(Component(system, component), signing_key)
    try:
        transport = open_transport(place)
    except OSError as error:
        raise InputError(f"{address}: {error.strerror or error}") from error
    file, stopping = ContactFile(out), Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stopping.set())
    say(f"listening on {address}; contacts in {out}: {len(file)}")
    Station(place, codec, Inbox(file, show)).run(transport, stopping)
    say(f"contacts in {out}: {len(file)}")
