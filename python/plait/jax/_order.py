"""The JAX effect that keeps collectives in program order, and waiting for them at a close."""

import atexit
import contextlib
import sys
import warnings

import jax
from jax._src import dispatch, effects

from plait._xla import registry
from plait.communicator import Communicator
from plait.errors import Error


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


def wait_for_collectives() -> jax.errors.JaxRuntimeError | None:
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
    """The number by which compiled programs refer to the communicator."""
    address = comm.address  # it refuses one that is closed
    if comm not in _numbers:
        wait_for_collectives()
        _numbers[comm] = registry.register(address)
        comm._before_close.append(lambda: _close(comm))
    return _numbers[comm]


def _close(comm: Communicator) -> None:
    try:
        # While an exception is being handled, the other ranks may never make their calls.
        failure = wait_for_collectives() if sys.exception() is None else None
    finally:
        registry.unregister(_numbers.pop(comm))
    if failure:
        # The program may or may not have seen this failure already, so it gets a warning.
        warnings.warn(f"a JAX program had failed: {failure}", RuntimeWarning, stacklevel=4)
    elif comm.error:
        wait_for_collectives()


@atexit.register
def _close_before_jax_ends() -> None:
    for comm in list(_numbers):
        with contextlib.suppress(Error):
            comm.close()
