"""The effect that keeps collectives in program order, and how it ends with a communicator."""

import atexit
import contextlib
import sys
import warnings

import jax
from jax._src import dispatch, effects

from plait.communicator import Communicator
from plait.errors import Error
from plait.jax import _native


class _Communication(effects.Effect):
    """One for all communicators: ranks that ordered two groups' calls differently would hang."""

    def __str__(self) -> str:
        return "plait"


EFFECT = _Communication()
for allowed in (
    effects.ordered_effects,
    effects.lowerable_effects,
    effects.control_flow_allowed_effects,
    effects.custom_derivatives_allowed_effects,
    effects.remat_allowed_effects,
    effects.partial_eval_kept_effects,
):
    allowed.add_type(_Communication)

_numbers: dict[Communicator, int] = {}


def settle() -> jax.errors.JaxRuntimeError | None:
    """Waits for this thread's collectives. A failure is returned, and JAX is made to forget it,
    as it would otherwise fail every later collective, on any communicator."""
    tokens = dispatch.runtime_tokens
    try:
        if EFFECT in tokens.current_tokens:
            tokens.current_tokens[EFFECT].block_until_ready()
    except jax.errors.JaxRuntimeError as failure:
        del tokens.current_tokens[EFFECT]
        tokens.output_runtime_tokens.clear()
        return failure
    return None


def number_of(comm: Communicator) -> int:
    """What programs know the communicator by."""
    address = comm.address  # it refuses one that is closed
    if comm not in _numbers:
        settle()
        _numbers[comm] = _native.lend(address)
        comm._before_close.append(lambda: _close(comm))
    return _numbers[comm]


def _close(comm: Communicator) -> None:
    try:
        # With an exception on its way, the other ranks may never come.
        failure = settle() if sys.exception() is None else None
    finally:
        _native.take_back(_numbers.pop(comm))
    if failure:
        # Nothing tells whether the program has seen it, so it is neither raised nor dropped.
        warnings.warn(f"a JAX program had failed: {failure}", RuntimeWarning, stacklevel=4)
    elif comm.error:
        settle()


@atexit.register
def _close_before_jax_ends() -> None:
    for comm in list(_numbers):
        with contextlib.suppress(Error):
            comm.close()
