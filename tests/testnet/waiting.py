"""Waiting on conditions."""

import os
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

IN_VM = "WEIR_TEST_VM" in os.environ

# Seconds until a wait is a failure. Only a broken test ever waits this long.
PATIENCE = 180.0 if IN_VM else 40.0


def wait_for(condition: Callable[[], T | None], what: str = "", timeout: float = PATIENCE) -> T:
    """Returns the first true value of `condition`."""
    deadline = time.monotonic() + timeout
    pause = 0.002
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up waiting for {what or condition}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)
    return value
