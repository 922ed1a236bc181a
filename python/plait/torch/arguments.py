"""Checks the arguments of PyTorch's operations, and puts them in plait's terms."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

from torch import Tensor
from torch._C import _distributed_c10d as c10d

from plait.communicator import Communicator
from plait.errors import ArgumentError, Error, UnsupportedError
from plait.torch.tensors import HALF_COMPLEX, plain

Tensors: TypeAlias = list[Tensor]
Options: TypeAlias = Any  # PyTorch has a class for each collective, and stubs that lack fields

_SUM = c10d.ReduceOp.SUM
_REDUCTIONS = {
    c10d.ReduceOp.SUM: "sum",
    c10d.ReduceOp.AVG: "avg",
    c10d.ReduceOp.PRODUCT: "prod",
    c10d.ReduceOp.MIN: "min",
    c10d.ReduceOp.MAX: "max",
    c10d.ReduceOp.BAND: "band",
    c10d.ReduceOp.BOR: "bor",
    c10d.ReduceOp.BXOR: "bxor",
}


class Checks:
    """A refused collective uses up its number, as one that the library refuses does."""

    def __init__(self, comm: Communicator) -> None:
        self._comm = comm

    def refusal(self, message: str, kind: type[Error] = ArgumentError) -> Error:
        self._comm._skip()
        return kind(message)

    def only(self, items: Sequence[Any]) -> Any:
        if len(items) != 1:
            raise self.refusal(f"plait takes one tensor from each rank, not {len(items)}")
        return items[0]

    def one_for_each_rank(self, tensors: Tensors, like: Tensor) -> Tensors:
        if len(tensors) != self._comm.size:
            raise self.refusal(f"the list has {len(tensors)} tensors for {self._comm.size} ranks")
        for tensor in tensors:
            if tensor.dtype != like.dtype:
                raise self.refusal(f"the tensors mix {like.dtype} and {tensor.dtype}")
        return tensors

    def reduction(self, options: Options, tensor: Tensor) -> tuple[str, float | Tensor | None]:
        """plait's name for it, and the factor that PREMUL_SUM applies first."""
        op = options.reduceOp
        if op == _SUM:
            return "sum", None
        if op.op == c10d.ReduceOp.PREMUL_SUM:
            if not (tensor.is_floating_point() or tensor.is_complex()):
                raise self.refusal(f"PREMUL_SUM is not for {tensor.dtype}", UnsupportedError)
            return "sum", op.factor
        if tensor.dtype in HALF_COMPLEX and op.op != c10d.ReduceOp.AVG:
            raise self.refusal(f"{op.op.name} is not for {tensor.dtype}", UnsupportedError)
        return _REDUCTIONS[op.op], None

    def counts(self, tensor: Tensor, rows: list[int]) -> list[int]:
        length, *rest = tensor.shape or (1,)
        size = self._comm.size
        if not rows and length % size:
            raise self.refusal(f"{length} rows cannot be split evenly among {size} ranks")
        if rows and sum(rows) != length:
            raise self.refusal(f"the split sizes {rows} do not add up to the {length} rows")
        return [count * math.prod(rest) for count in rows or [length // size] * size]

    def roots_blocks(self, lists: list[Tensors], own: Tensor, root: int) -> Tensors:
        if root != self._comm.rank:
            return []
        tensors = self.one_for_each_rank(self.only(lists), own)
        if tensors[root].numel() != own.numel():
            raise self.refusal(
                f"the root's tensor has {own.numel()} elements, "
                f"but its place in the list has {tensors[root].numel()}"
            )
        return [plain(tensor) for tensor in tensors]


def message(tensors: Tensors, tag: int) -> Tensor:
    if len(tensors) != 1:
        raise ArgumentError(f"a message is one tensor, not {len(tensors)}")
    if tag < 0:
        raise ArgumentError(f"the tag {tag} is negative")
    return plain(tensors[0])
