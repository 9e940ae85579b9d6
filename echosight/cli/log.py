"""The `log` command."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from echosight.cli import options as o
from echosight.cli.options import say

app = typer.Typer()


@app.command()
def log(
    mission: Annotated[
        Path | None, typer.Argument(help="A mission log or its folder. By default, this user's.")
    ] = None,
    csv: Annotated[Path | None, typer.Option(help="Write the objects here.")] = None,
    geojson: Annotated[Path | None, typer.Option(help="Likewise, for a map.")] = None,
    merge_m: Annotated[
        float, typer.Option(min=0, help="Sightings this close are one object.")
    ] = 5.0,
    replay: Annotated[
        bool, typer.Option("--replay", help="Run the stored chips again; print what changes.")
    ] = False,
    bundle: o.BundleFolder = None,
    gallery: Annotated[
        Path | None, typer.Option(help="With --replay. By default, the mission's last.")
    ] = None,
) -> None:
    """List a mission's results as JSON lines, export its objects, or replay it."""
    from contextlib import closing

    import msgspec

    from echosight_runtime.daemon import mission as analysis
    from echosight_runtime.daemon.folder import STORE_FILE, default_folder
    from echosight_runtime.daemon.mission_log import MissionLog
    from echosight_runtime.files.record_files import write_csv, write_geojson

    path = mission or Path(default_folder())
    with closing(MissionLog(path / STORE_FILE if path.is_dir() else path)) as stored:
        lines: Iterator[object] = iter(())
        counts: Counter[str] = Counter()
        if csv or geojson:
            objects = analysis.merged_objects(stored.all_results(), merge_m)
            if csv:
                write_csv(csv, objects, analysis.OBJECT_COLUMNS)
            if geojson:
                write_geojson(geojson, objects)
            counts["objects"] = len(objects)
        elif not (replay or bundle or gallery):
            lines = stored.all_results()
        if replay or bundle or gallery:
            from echosight.opening import open_chain

            lines = analysis.replay(
                stored, analysis.models_of(stored, open_chain(bundle), gallery), counts
            )
        for line in lines:
            print(msgspec.json.encode(line).decode())
    if counts:
        say(", ".join(f"{count} {name}" for name, count in counts.items()))
