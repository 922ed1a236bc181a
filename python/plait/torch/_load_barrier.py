"""Keeps the time that one host spends compiling the backend out of the other hosts' timeouts.

Before a group connects, its ranks wait in the store until all have loaded the backend. A rank that
is still loading sends heartbeats, and each heartbeat starts the others' timeout again. Keys that an
earlier run left in the store can only end the wait early.
"""

import contextlib
import itertools
import threading
import time
from collections.abc import Iterator
from datetime import timedelta

from torch._C._distributed_c10d import Store

from plait import errors
from plait.torch._loader import load
from plait_torch_entry import OFF, REPLACE_GLOO, setting

_HEARTBEATS = "plait/loader/heartbeats"
_LOADED = "plait/loader/loaded"
_MOST_RANKS_NAMED = 8
_SAME_BACKEND = f"If {REPLACE_GLOO} is set, check that every rank has it, and has plait installed"


@contextlib.contextmanager
def _sending_heartbeats(store: Store, interval: float) -> Iterator[None]:
    done = threading.Event()

    def send() -> None:
        # If the store has failed, the caller's next use of it raises the error.
        with contextlib.suppress(RuntimeError):
            while not done.wait(interval):
                store.add(_HEARTBEATS, 1)

    thread = threading.Thread(target=send, name="plait-loader", daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def _timeout_error(store: Store, size: int, seconds: float) -> errors.TimeoutError:
    missing = [str(rank) for rank in range(size) if not store.add(f"{_LOADED}/{rank}", 0)]
    if len(missing) > _MOST_RANKS_NAMED:
        missing[_MOST_RANKS_NAMED:] = [f"and {len(missing) - _MOST_RANKS_NAMED} more"]
    advice = "" if setting(REPLACE_GLOO) in OFF else f". {_SAME_BACKEND}"
    return errors.TimeoutError(
        f"{'rank' if len(missing) == 1 else 'ranks'} {', '.join(missing)} of {size} did not join "
        f"the process group within {seconds:g} s{advice}"
    )


def _refuse_gloo(store: Store, other: int) -> None:
    """gloo's ranks put their addresses under these keys, and would wait for plait's in vain."""
    if store.check([f"0/{other}"]) and not store.add(f"{_LOADED}/{other}", 0):
        raise errors.MismatchError(f"rank {other} runs this group on gloo. {_SAME_BACKEND}")


def count_arrivals(store: Store) -> int:
    """How many ranks have come to create a group with this store, in all the runs that used it."""
    return store.add(_LOADED, 0)


def load_on_all_ranks(store: Store, rank: int, size: int, timeout: timedelta) -> None:
    """Loads the backend, and returns when the other ranks of the group have done so too."""
    seconds = timeout.total_seconds()
    if size == 1 or seconds <= 0:  # nobody waits, or nobody's wait has a limit
        load()
        return
    if not load.cache_info().currsize:
        with _sending_heartbeats(store, min(seconds / 4, 1)):
            load()
    store.add(f"{_LOADED}/{rank}", 1)
    loaded = store.add(_LOADED, 1)
    heartbeats, deadline, pause = 0, time.monotonic() + seconds, 0.0005
    others = itertools.cycle([*range(rank + 1, size), *range(rank)])
    while loaded < size:
        _refuse_gloo(store, next(others))
        if (count := store.add(_HEARTBEATS, 0)) != heartbeats:
            heartbeats, deadline = count, time.monotonic() + seconds
        elif time.monotonic() > deadline:
            raise _timeout_error(store, size, seconds)
        time.sleep(pause)
        pause = min(pause * 1.2, seconds / 10, 0.25)
        loaded = count_arrivals(store)
