"""PyTorch's handle on one operation: plait's requests, and what is left to do once they end."""

import threading
import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch._C import _autograd
from torch.futures import Future

from plait._core import Request
from plait.errors import ArgumentError, TimeoutError
from plait.torch import completions


class _Thread(threading.local):
    # Set while Python code calls a process group, to collect the work that the call makes.
    made: "list[Work] | None" = None
    # Set once the callbacks of the last future given to a DDP hook have run.
    hook_ended: threading.Event | None = None


this_thread = _Thread()


def is_in_backward() -> bool:
    return torch._C._current_graph_task_id() != -1


def await_hook() -> None:
    """Keeps the order of collectives the same on every rank when DDP's hooks issue some.

    A hook such as PowerSGD goes on with one bucket in its future's callbacks, while the backward
    pass comes to the next bucket. Without this wait the two threads would race.
    """
    ended, this_thread.hook_ended = this_thread.hook_ended, None
    if ended is not None and is_in_backward():
        ended.wait()


def _in_mode(inference: bool, function: Callable[[], object]) -> None:
    if inference == torch.is_inference_mode_enabled():
        function()  # entering the mode costs as much as a small collective
    else:
        with torch.inference_mode(inference):
            function()


class Work(dist.Work):
    _finish: Callable[[], object] | None = None
    _error: Exception | None = None
    _event: Any = None
    _ended: "Future[None] | None" = None
    _future: "Future[list[Tensor]] | None" = None
    _inference = False
    _settled = False
    seconds: float | None = None  # the operation's own timeout

    def __init__(self, name: str, inputs: list[Tensor], outputs: list[Tensor]) -> None:
        super().__init__()
        self.requests: list[Request] = []
        self._name = name
        self._outputs = outputs
        self._lock = threading.RLock()
        made = this_thread.made
        self._is_for_python = made is not None
        if made is not None:
            made.append(self)
        if _autograd._profiler_enabled():
            self._event = _autograd._record_function_with_args_enter(f"plait:{name}", *inputs)

    def add(self, request: Request | int | None) -> None:
        """Takes what a call gave: a request, or its result if it has blocked instead."""
        if isinstance(request, Request):
            self.requests.append(request)

    def finish_with(self, finish: Callable[[], object]) -> None:
        self._finish = finish
        self._inference = torch.is_inference_mode_enabled()

    def launch(self) -> "Work":
        """After the last add: whatever is left happens even if nobody waits."""
        if not self.requests:
            self._settle()
        elif self._finish is not None or self._event is not None:
            self._go_on_in_background()
        return self

    def _settle(self) -> None:
        """Every request has ended."""
        with self._lock:
            if self._settled:
                return
            try:
                for request in self.requests:
                    request.wait()
                if self._finish is not None:
                    _in_mode(self._inference, self._finish)
            except Exception as error:
                self._error = error
            if self._event is not None:
                _autograd._record_function_with_args_exit(self._event)
            self._finish = None
            self._settled = True

    def _go_on_in_background(self) -> "Future[None]":
        if self._ended is None:
            self._ended = Future()
            self._callbacks_ended = threading.Event()
            self._advance()
        return self._ended

    def _advance(self) -> None:
        if any(completions.watch(request, self._advance) for request in self.requests):
            return
        self._settle()
        assert self._ended is not None
        self._ended.set_result(None)
        self._callbacks_ended.set()

    def wait(self, timeout: timedelta | None = None) -> bool:
        if not self._settled:
            seconds = timeout.total_seconds() if timeout else self.seconds
            start = time.monotonic()
            for request in self.requests:
                left = None if seconds is None else seconds - (time.monotonic() - start)
                if not request.wait(left):
                    raise TimeoutError(f"{self._name} timed out after {seconds} s, and goes on")
            self._settle()
        if self._error is not None:
            raise self._error
        return True

    def get_future(self) -> "Future[list[Tensor]]":
        with self._lock:
            if self._future is None:
                # Only a callback that raises makes a future that has failed for C++ too.
                self._future = self._go_on_in_background().then(lambda _: self.result())
        if self._is_for_python and is_in_backward() and not completions.is_current_thread():
            this_thread.hook_ended = self._callbacks_ended
        return self._future

    def is_completed(self) -> bool:
        if all(request.done() for request in self.requests):
            self._settle()
        return self._settled

    def is_success(self) -> bool:
        return self.exception() is None

    def exception(self) -> Exception | None:
        self.is_completed()
        return self._error

    def result(self) -> list[Tensor]:
        self.wait()
        return self._outputs

    def _source_rank(self) -> int:
        source = self.requests[0].source if self.requests else None
        if source is None:
            raise ArgumentError("only a receive that has succeeded has a source rank")
        return source

    source_rank = _source_rank
