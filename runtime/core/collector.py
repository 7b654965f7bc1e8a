"""Keeps the cycle collector from going over a large graph again and again while it is built."""

import contextlib
import gc
import os
from collections.abc import Iterator

_is_paused = False


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Only the use that found the collector on turns it on again, so uses may nest or overlap."""
    global _is_paused
    if not gc.isenabled():
        yield
        return
    try:
        _is_paused = True
        gc.disable()
        yield
    finally:
        _is_paused = False
        gc.enable()


def _resume_in_child() -> None:
    """The thread that would have done so is not there."""
    if _is_paused:
        gc.enable()


os.register_at_fork(after_in_child=_resume_in_child)
