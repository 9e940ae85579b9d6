"""One scenario, from start to verdict."""

from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from echosight_firmware_bridge.client import Client
from echosight_firmware_bridge.endpoints import Endpoint
from echosight_firmware_bridge.hil.checks import judge
from echosight_firmware_bridge.hil.daemon_process import DaemonProcess
from echosight_firmware_bridge.hil.player import Player
from echosight_firmware_bridge.hil.reports import write_reports
from echosight_firmware_bridge.hil.scenario import Scenario
from echosight_firmware_bridge.hil.side_scan import Line, judge_line
from echosight_firmware_bridge.hil.vehicle import Vehicle
from echosight_runtime.chain import Chain
from echosight_runtime.errors import InputError
from echosight_runtime.models.backends.choice import open_backend
from echosight_runtime.models.bundle import Bundle
from echosight_runtime.selftest import Check


def run_scenario(
    name: str,
    scenario: Scenario,
    data: Path,
    bundle: Path | None,
    target: Endpoint | None,
    out: Path,
) -> list[Check]:
    """Against `target`, or else against a daemon that is started for the purpose."""
    if target and any(fault.kind == "kill" for fault in scenario.faults):
        raise InputError(
            "only a daemon that the harness started can be killed; drop --target or that fault"
        )
    if target and scenario.radio:
        raise InputError("[radio] needs a daemon that the harness starts; drop --target")
    vehicle, models, saved = (
        Vehicle(scenario, data),
        Bundle.load(bundle),
        out.resolve() / "scenario.gallery",
    )
    with closing(Chain(models, open_backend(models, "onnxruntime", None))) as chain:
        gallery = chain.enrol(
            [each.chip for each in vehicle.examples], [each.label for each in vehicle.examples]
        )
        local = chain.process([each.chip for each in vehicle.sights], gallery)
    gallery.save(saved)
    line = Line.simulated(scenario.side_scan, scenario.seed) if scenario.side_scan else None
    with ExitStack() as stack:
        daemon = ground = None
        if target is None:
            folder = Path(stack.enter_context(TemporaryDirectory(prefix="hil-")))
            paths = {"gallery": saved, "bundle": models.folder.resolve()}
            settings = [
                f"{key}={msgspec.json.encode(str(path)).decode()}" for key, path in paths.items()
            ]
            settings.append(f"line_idle_s={scenario.limits.patience_s}")  # faults end no line
            if scenario.radio:
                from echosight_firmware_bridge.hil.radio import GroundStation  # needs pymavlink

                ground = GroundStation(scenario.radio, scenario.seed, folder, stack)
                settings.append(f"mavlink.address={ground.router.daemon_address}")
            daemon = stack.enter_context(DaemonProcess(folder, settings, out / "daemon.log"))
            daemon.wait_until_ready()
            target = daemon.endpoint
        with Client(target.address, target.keys) as client:
            # Replacing a real board's gallery unasked could cost its operator a mission.
            if client.status().gallery != gallery.id:
                raise InputError(
                    f"the target has another gallery; copy {saved} there and "
                    "`echosight reload --gallery` it"
                )
        if ground:
            ground.begin()
        seen = Player(scenario, vehicle, line, target, daemon).play()
        checks = judge(seen, local, scenario.limits, scenario.chips)
        checks += judge_line(line, seen.line_records, scenario.limits) if line else []
        if ground:
            with Client(target.address, timeout_s=scenario.limits.patience_s) as client:
                checks += ground.judge(client, scenario.limits.patience_s)
    write_reports(name, scenario, seen, line, checks, out)
    return checks
