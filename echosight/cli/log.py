"""The `log` command."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from echosight.cli import options as o
from echosight.cli.options import say
from echosight_runtime.defaults import MERGE_M
from echosight_runtime.errors import InputError

if TYPE_CHECKING:
    from echosight_runtime.daemon.mission_log import Mission, MissionLog

app = typer.Typer()


@app.command()
def log(
    folder: Annotated[
        Path | None, typer.Argument(help="A mission log or its folder. By default, this user's.")
    ] = None,
    mission: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only this mission. By default, all.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="A folder for the report and files of `run --out`.")
    ] = None,
    csv: Annotated[Path | None, typer.Option(help="Write the contacts to this table.")] = None,
    geojson: Annotated[Path | None, typer.Option(help="Write the contacts to this map.")] = None,
    merge_m: o.MergeDistance = MERGE_M,
    save_gallery: Annotated[
        Path | None,
        typer.Option(help="Write the gallery in service here, with what it learned in the field."),
    ] = None,
    replay: Annotated[
        bool, typer.Option("--replay", help="Run the stored chips again; print what changes.")
    ] = False,
    bundle: o.BundleFolder = None,
    gallery: Annotated[
        Path | None, typer.Option(help="With --replay. By default, the mission's last.")
    ] = None,
) -> None:
    """Read the daemon's mission log.

    Lists its results as JSON lines, unless an option asks for files or for a replay.
    """
    from echosight_runtime.daemon.folder import default_folder
    from echosight_runtime.daemon.mission_log import MissionLog

    replay = replay or bool(bundle or gallery)
    with MissionLog.open(folder or Path(default_folder())) as stored:
        chosen = None if mission is None else stored.mission(mission)
        if csv or geojson:
            _write_contacts(stored, chosen, merge_m, csv, geojson)
        if save_gallery:
            _save_gallery(stored, save_gallery)
        if out:
            _write_folder(stored, chosen, merge_m, out)
        if replay:
            _replay(stored, chosen, bundle, gallery)
        if not (csv or geojson or save_gallery or out or replay):
            for record in stored.all_results(chosen):
                print(record.json())
        if stored.damage:
            say(stored.damage)
            raise typer.Exit(1)


def _write_contacts(
    stored: "MissionLog",
    mission: "Mission | None",
    merge_m: float,
    csv: Path | None,
    geojson: Path | None,
) -> None:
    from echosight_runtime.data.merging import merge_sightings
    from echosight_runtime.files import record_files
    from echosight_runtime.files.atomic import refuse_overwriting

    rows = record_files.contact_rows(merge_sightings(stored.sightings(mission), merge_m))
    for path, is_ours, write in (
        (csv, record_files.is_our_csv, record_files.write_csv),
        (geojson, record_files.is_our_geojson, record_files.write_geojson),
    ):
        if path:
            _refuse_the_logs_own(path, stored)
            refuse_overwriting(path, [stored.path], is_ours)
            write(path, rows)
    say(f"contacts: {sum(not row['error'] for row in rows)}")


def _save_gallery(stored: "MissionLog", path: Path) -> None:
    from echosight.batch.enrol import save_keeping_previous
    from echosight_runtime.recognition.gallery import Gallery

    in_service = stored.gallery()
    for kept in stored.field_galleries():
        say(f"taught in the field: {kept}")
    if in_service is None:
        raise InputError(f"{stored.path}: no gallery was in service when the daemon last ran")
    _refuse_the_logs_own(path, stored)
    replaced = Gallery.load(path) if path.exists() and path.stat().st_size else None
    if previous := save_keeping_previous(in_service, path, replaced):
        say(f"{path} held other examples; that gallery is now {previous}")
    say(f"{path}: " + ", ".join(f"{name} ({count})" for name, count in in_service.classes.items()))


def _refuse_the_logs_own(path: Path, stored: "MissionLog") -> None:
    """SQLite's files beside the log may be empty or absent now, and are still not ours to write."""
    own = stored.path.resolve()
    if path.resolve() in (own, *(Path(f"{own}-{each}") for each in ("wal", "shm", "journal"))):
        raise InputError(f"{path}: is the mission log itself; write somewhere else")


def _write_folder(
    stored: "MissionLog", mission: "Mission | None", merge_m: float, out: Path
) -> None:
    from echosight.batch.mission import write_mission
    from echosight.opening import open_chain

    with open_chain() as chain:
        write_mission(stored, mission, out, chain, merge_m)


def _replay(
    stored: "MissionLog", mission: "Mission | None", bundle: Path | None, gallery: Path | None
) -> None:
    import msgspec

    from echosight.opening import open_chain
    from echosight_runtime.daemon.models import Models
    from echosight_runtime.daemon.replay import replay
    from echosight_runtime.recognition.gallery import Gallery

    known = Gallery.load(gallery) if gallery else stored.gallery()
    counts: Counter[str] = Counter()
    with open_chain(bundle) as chain:
        models = Models(chain, known, stored.sensor(), stored.detector())
        for change in replay(stored, mission, models, counts):
            print(msgspec.json.encode(change).decode())
    tally = f"{counts['replayed']} replayed, of which {counts['changed']} changed"
    skipped = f"; {counts['skipped']} more could not be replayed" if counts["skipped"] else ""
    say(f"chips and strips: {tally}{skipped}")
