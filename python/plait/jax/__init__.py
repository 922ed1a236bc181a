"""Collectives as functions on JAX arrays, for the CPU. They work under jit, grad and vmap.

Each takes an array or a pytree of arrays, and runs in program order, even if its result is unused.
"""

import operator
from typing import Any, TypeVar

import jax
import jax.numpy as jnp

from plait import reductions
from plait.communicator import Communicator
from plait.errors import ArgumentError, UnsupportedError
from plait.jax import _native, _order, _primitive
from plait.jax._native import Kind

__all__ = ["allgather", "allreduce", "alltoall", "broadcast", "reduce", "reduce_scatter"]

Tree = TypeVar("Tree")


def allreduce(comm: Communicator, x: Tree, *, op: str = "sum") -> Tree:
    """The combination of all ranks' `x`."""
    return _apply(Kind.ALLREDUCE, comm, x, op=op)


def reduce(comm: Communicator, x: Tree, *, op: str = "sum", root: int = 0) -> Tree:
    """The combination of all ranks' `x` at the root, and zeros elsewhere."""
    return _apply(Kind.REDUCE, comm, x, op=op, root=root)


def reduce_scatter(comm: Communicator, x: Tree, *, op: str = "sum") -> Tree:
    """The combination of all ranks' `x[comm.rank]`."""
    return _apply(Kind.REDUCE_SCATTER, comm, x, op=op)


def broadcast(comm: Communicator, x: Tree, root: int = 0) -> Tree:
    """The root's `x`. The others' give only the shape and dtype."""
    return _apply(Kind.BROADCAST, comm, x, root=root)


def allgather(comm: Communicator, x: Tree) -> Tree:
    """All ranks' `x`, stacked along a new first axis."""
    return _apply(Kind.ALLGATHER, comm, x)


def alltoall(comm: Communicator, x: Tree) -> Tree:
    """All ranks' `x[comm.rank]`, stacked along the first axis."""
    return _apply(Kind.ALLTOALL, comm, x)


def _apply(kind: Kind, comm: Communicator, x: Tree, op: str = "", root: int = 0) -> Tree:
    if not isinstance(comm, Communicator):
        raise TypeError(f"the first argument is a plait.Communicator, not {type(comm).__name__}")
    number = _order.number_of(comm)
    try:
        op = _checked_reduction(op) if kind in _primitive.REDUCING else ""
        call = _primitive.Call(kind, number, comm.size, op, _checked_root(root, comm.size))
        arrays = jax.tree.map(lambda leaf: _checked_array(leaf, call), x)
    except Exception:
        # As in C, a refused call uses up a sequence number. If only this rank was refused, its
        # next call is then a mismatch, and is not paired with the others' current one.
        _order.wait_for_collectives()
        comm._skip()
        raise
    result: Tree = jax.tree.map(lambda array: _primitive.bind(array, call), arrays)
    return result


def _checked_reduction(op: object) -> str:
    if not isinstance(op, str):
        raise UnsupportedError(
            "under JAX a reduction is a built-in one; reduce an allgather instead"
        )
    return str(reductions.resolve(op, None, None))


def _checked_root(root: int, size: int) -> int:
    if isinstance(root, jax.core.Tracer):
        raise ArgumentError("the root must be known when tracing: make it a static argument of jit")
    if not 0 <= operator.index(root) < size:
        raise ArgumentError(f"the root is {root}, but the ranks are 0 to {size - 1}")
    return int(root)


def _checked_array(leaf: Any, call: _primitive.Call) -> jax.Array:
    array = jnp.asarray(leaf)
    _native.check_dtype(array.dtype, call.op)
    if call.kind in _primitive.TAKING_BLOCKS and array.shape[:1] != (call.size,):
        raise ArgumentError(
            f"{call.kind.name.lower()} needs a first axis of {call.size}, with a block for each "
            f"rank, but the shape is {array.shape}"
        )
    return array
