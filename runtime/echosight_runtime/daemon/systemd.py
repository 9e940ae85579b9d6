"""Readiness and the watchdog, by systemd's notification socket. Without systemd, nothing."""

import os
import socket
from contextlib import suppress


def notify(message: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
            target = "\0" + address[1:] if address.startswith("@") else address
            sender.sendto(message.encode(), socket.MSG_DONTWAIT, target)


def watchdog_period_s() -> float:
    return float(os.environ.get("WATCHDOG_USEC", "inf")) / 2e6
