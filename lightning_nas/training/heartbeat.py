"""Telling the driver that a job is alive."""

import time

HEARTBEAT_SECONDS = 0.25


class Heartbeat:
    """Paces the signs of life, which would otherwise cost a small model a share of each step."""

    def __init__(self) -> None:
        self._last = 0.0

    def is_due(self) -> bool:
        """Whether to send one now. A yes starts the next wait."""
        if (now := time.monotonic()) - self._last <= HEARTBEAT_SECONDS:
            return False
        self._last = now
        return True
