"""The one JAX primitive behind every collective, with its rules for shapes, grad and vmap."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax._src.core import abstract_token
from jax.core import ShapedArray
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from plait.errors import UnsupportedError
from plait.jax import _native
from plait.jax._native import Kind
from plait.jax._order import EFFECT


@dataclasses.dataclass(frozen=True)
class Call:
    kind: Kind
    communicator: int
    size: int
    op: str
    root: int


REDUCING = {Kind.ALLREDUCE, Kind.REDUCE, Kind.REDUCE_SCATTER}
# Those whose operand, or result, has a leading axis with a block for each rank.
TAKING_BLOCKS = {Kind.REDUCE_SCATTER, Kind.ALLTOALL}
_GIVING_BLOCKS = {Kind.ALLGATHER, Kind.ALLTOALL}
# As linear maps over the arrays of all ranks together.
_TRANSPOSE = {
    Kind.ALLREDUCE: Kind.ALLREDUCE,
    Kind.REDUCE: Kind.BROADCAST,
    Kind.BROADCAST: Kind.REDUCE,
    Kind.REDUCE_SCATTER: Kind.ALLGATHER,
    Kind.ALLGATHER: Kind.REDUCE_SCATTER,
    Kind.ALLTOALL: Kind.ALLTOALL,
}

_primitive = Primitive("plait")


def bind(x: Any, call: Call) -> Any:
    return _primitive.bind(x, call=call)


_compiled = jax.jit(bind, static_argnums=1)


def _eager(x: jax.Array, *, call: Call) -> Any:
    with jax.disable_jit(False):
        return _compiled(x, call)


def _shape(x: ShapedArray, *, call: Call) -> tuple[ShapedArray, set[object]]:
    block = x.shape[call.kind in TAKING_BLOCKS :]
    shape = (call.size, *block) if call.kind in _GIVING_BLOCKS else block
    return ShapedArray(shape, x.dtype), {EFFECT}


def _lower(context: Any, x: Any, *, call: Call) -> list[Any]:
    (operand,), (result,) = context.avals_in, context.avals_out
    rule = jax.ffi.ffi_lowering(
        _native.target(),
        has_side_effect=True,
        operand_output_aliases={1: 1} if call.kind == Kind.BROADCAST else {},
    )
    token, y = rule(
        context.replace(avals_in=[abstract_token, operand], avals_out=[abstract_token, result]),
        context.tokens_in.get(EFFECT),
        x,
        call=_native.describe(call.communicator, call.kind, call.root, operand.dtype, call.op),
    )
    context.set_tokens_out(context.tokens_in.update_tokens(mlir.TokenSet({EFFECT: token})))
    return [y]


def _differentiate(
    primals: Sequence[Any], tangents: Sequence[Any], *, call: Call
) -> tuple[Any, Any]:
    if call.op not in ("", "sum", "avg"):
        raise UnsupportedError(
            f"the reduction {call.op} has no gradient; sum and avg have. "
            "Pass its operand through jax.lax.stop_gradient, or reduce an allgather"
        )
    return bind(primals[0], call), bind(ad.instantiate_zeros(tangents[0]), call)


def _transpose(cotangent: Any, _: Any, *, call: Call) -> list[Any]:
    # A zero is sent too, since other ranks' cotangents need not be zero.
    cotangent = ad.instantiate_zeros(cotangent)
    kind = _TRANSPOSE[call.kind]
    op = (call.op or "sum") if kind in REDUCING else ""
    result = bind(cotangent, dataclasses.replace(call, kind=kind, op=op))
    return [result / call.size if call.op == "avg" and not op else result]


def _batch(operands: Sequence[Any], axes: Sequence[int], *, call: Call) -> tuple[Any, int]:
    x = jnp.moveaxis(operands[0], axes[0], int(call.kind in TAKING_BLOCKS))
    return bind(x, call), int(call.kind in _GIVING_BLOCKS)


_primitive.def_impl(_eager)
_primitive.def_effectful_abstract_eval(_shape)
mlir.register_lowering(_primitive, _lower, platform="cpu")
ad.primitive_jvps[_primitive] = _differentiate
ad.primitive_transposes[_primitive] = _transpose
batching.primitive_batchers[_primitive] = _batch
