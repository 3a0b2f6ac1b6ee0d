"""Keeps NumPy's linear algebra on one thread while a frame is worked on.

OpenBLAS shares out even a small product, and in NumPy 1.26 a 4x4 inverse. Its threads then spin for 0.1 s, so at a
camera's rate they would fill every core for good.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

import numpy  # noqa: F401  (only a library that is loaded can be found)
from threadpoolctl import ThreadpoolController

_lock, _limit = threading.Lock(), ExitStack()
_users = 0

if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Also a decorator. The limit is the whole process's, so the last thread to leave restores the program's own."""
    global _users
    with _lock:
        if not _users:
            _limit.enter_context(_libraries().limit(limits=1))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limit.close()


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
