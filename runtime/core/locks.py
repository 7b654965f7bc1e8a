"""Locks that a forked child can take, though the thread that held one does not exist there."""

import os
from threading import RLock
from typing import Any
from weakref import WeakSet

_locks: WeakSet[Any] = WeakSet()


def new_lock() -> "RLock":
    lock = RLock()
    _locks.add(lock)
    return lock


def _free_orphans() -> None:
    for lock in list(_locks):
        if lock.acquire(blocking=False):
            lock.release()
        else:
            lock._at_fork_reinit()


os.register_at_fork(after_in_child=_free_orphans)
