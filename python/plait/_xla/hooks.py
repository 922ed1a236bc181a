"""Where JAX calls plait: joining a job, starting the backend, a program's first run, and the end.

These interfaces of JAX are private.
"""

import atexit
import ctypes
import inspect
import os
import sys
from typing import Any

from jax._src import distributed, xla_bridge
from jax._src.interpreters import pxla
from jaxlib import _jax

from plait._xla import float16, launcher
from plait._xla.groups import Groups
from plait._xla.job import Job

_jax_initialize: Any = distributed.State.initialize
_jax_shutdown: Any = distributed.State.shutdown
_jax_build_call: Any = pxla.UnloadedMeshExecutable.build_unsafe_call

_job: Job | None = None
_groups: Groups | None = None
_shutdown_timeout = 0.0
_pid = 0


def install() -> None:
    distributed.State.initialize = _initialize  # type: ignore[assignment, method-assign]
    distributed.State.shutdown = _shutdown  # type: ignore[method-assign]
    pxla.UnloadedMeshExecutable.build_unsafe_call = _build_call  # type: ignore[method-assign]
    xla_bridge.register_backend_factory("cpu", _make_cpu_client, fail_quietly=False)
    atexit.register(_leave)  # before JAX's own handler, which waits for the other processes


def _initialize(state: Any, *positional: Any, **named: Any) -> None:
    global _job, _shutdown_timeout, _pid
    if state.client is not None:
        raise RuntimeError("distributed.initialize should only be called once.")
    call = inspect.signature(_jax_initialize).bind(state, *positional, **named)
    call.apply_defaults()
    with launcher.completing(call.arguments):
        _jax_initialize(*call.args, **call.kwargs)
    _job = Job(state.client, state.process_id, state.num_processes)
    _shutdown_timeout, _pid = call.arguments["shutdown_timeout_seconds"], os.getpid()


def _make_cpu_client() -> Any:
    global _groups
    if not _job:
        return xla_bridge.make_cpu_client()
    float16.install()
    client = xla_bridge.make_cpu_client(_jax.make_mpi_collectives())
    _groups = Groups(_job, client)
    return client


def _build_call(program: Any) -> Any:
    if _groups and program.backend is _groups.client:
        _groups.prepare(program.xla_executable, list(program.device_list))
    return _jax_build_call(program)


def _close_groups(*, is_failing: bool) -> None:
    """Other processes may need the programs that this one has dispatched, and not waited for. But
    after an exception they may never join them."""
    global _groups
    groups, _groups = _groups, None
    if groups:
        try:
            if not is_failing:
                groups.wait_for_programs()
        finally:
            groups.close(print_failure=not is_failing)


def _leave() -> None:
    """Makes the other processes' later collectives fail, instead of waiting for this one."""
    if os.getpid() == _pid:
        _close_groups(is_failing=sys.exception() is not None or hasattr(sys, "last_value"))
        if _job:
            _job.leave()


def _shutdown(state: Any) -> None:
    global _job
    if _job and os.getpid() == _pid:
        _leave()
        job, _job = _job, None
        if not job.wait_for_all(_shutdown_timeout):
            _abandon(state)
    _jax_shutdown(state)


def _abandon(state: Any) -> None:
    """Shutting these down, or freeing them, would wait for the lost process, and then abort."""
    for name in ("client", "service"):
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(getattr(state, name)))
        setattr(state, name, None)
