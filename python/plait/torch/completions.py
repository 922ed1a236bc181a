"""The threads that complete PyTorch's futures.

A future runs users' callbacks, and a callback may issue a collective and wait for its future. So
they cannot run on plait's own thread, and there is always one thread to spare.
"""

import os
import threading
from collections.abc import Callable

from plait import _closing, _core

_SECONDS_FOR_A_CALLBACK_AT_EXIT = 5


class _Pool:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.threads: list[threading.Thread] = []
        self.idle = 0

    def keep_one_idle(self, change: int = 0) -> None:
        with self.lock:
            self.idle += change
            if self.idle > 0:
                return
            thread = threading.Thread(target=self.serve, name="plait futures", daemon=True)
            try:
                thread.start()
            except RuntimeError:
                if not self.threads:
                    raise
                return  # Python is exiting, and the threads that there are must do
            self.threads.append(thread)
            self.idle += 1

    def serve(self) -> None:
        while callback := _core.next_ended():
            self.keep_one_idle(-1)
            callback()
            del callback  # it holds tensors
            self.keep_one_idle(+1)


_pool = _Pool()


def watch(request: _core.Request, callback: Callable[[], None]) -> bool:
    """Has one of the threads call back when the request ends. False if it has ended already."""
    if not _pool.threads:
        _pool.keep_one_idle()
    return request._watch(callback)


def is_current_thread() -> bool:
    return threading.current_thread() in _pool.threads


def _forget_threads() -> None:
    global _pool
    _pool = _Pool()


os.register_at_fork(after_in_child=_forget_threads)


def _stop() -> None:
    """A thread that is inside PyTorch when the interpreter goes would abort the process."""
    _closing.close_all()
    _core.stop_watching()
    for thread in _pool.threads:
        thread.join(_SECONDS_FOR_A_CALLBACK_AT_EXIT)


_closing.after_exit_handlers(_stop)
