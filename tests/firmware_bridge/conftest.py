from contextlib import ExitStack

import pytest

from echosight import Chip, Client
from echosight_firmware_bridge.hil.daemon_process import DaemonProcess


@pytest.fixture
def start(state, gallery_file):
    """Starts a real daemon with these settings, and gives it with a client."""
    with ExitStack() as stack:

        def started(*settings):
            daemon = stack.enter_context(
                DaemonProcess(state, [f"gallery={gallery_file}", "threads=1", *settings])
            )
            daemon.wait_until_ready()
            return daemon, stack.enter_context(Client(daemon.endpoint.address, timeout_s=60))

        yield started


@pytest.fixture
def chips(fleet, rng):
    images = [fleet.chip("dozer", rng, 1.5) for _ in range(4)]
    return lambda count, first=0: [
        Chip(images[n % 4], id=f"c{n}") for n in range(first, first + count)
    ]
