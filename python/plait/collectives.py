"""The collectives, written once for calls that block and for calls that give a request."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeAlias, TypeVar

from plait import _core
from plait.errors import ArgumentError
from plait.reductions import Op

if TYPE_CHECKING:
    from typing_extensions import Buffer


class SupportsDLPack(Protocol):
    @property
    def __dlpack__(self) -> Callable[..., Any]: ...


Tensor: TypeAlias = "SupportsDLPack | Buffer"
Result = TypeVar("Result")


class Collectives(Generic[Result]):
    """Every rank makes these calls in the same order, except for send and recv.

    Elements are matched in row-major order, whatever the shapes and strides, and counts are in
    elements. Where a tensor has a block for each rank, they lie back to back in rank order.
    """

    def __init__(self, issue: Callable[..., Result], rank: int, skip: Callable[[], None]) -> None:
        self._issue = issue
        self._rank = rank
        self._skip = skip

    def allreduce(self, tensor: Tensor, out: "Tensor | None" = None, *, op: Op = "sum") -> Result:
        """Combines all ranks' tensors into `out`, or in place."""
        return self._issue(_core.ALLREDUCE, tensor, tensor if out is None else out, op)

    def allreduce_list(
        self, tensors: Iterable[Tensor], out: Iterable[Tensor] | None = None, *, op: Op = "sum"
    ) -> Result:
        """One allreduce over several tensors of one dtype."""
        inputs = tuple(tensors)
        outputs = inputs if out is None else tuple(out)
        if len(inputs) != len(outputs):
            self._skip()
            raise ArgumentError(f"there are {len(outputs)} outputs for {len(inputs)} tensors")
        return self._issue(_core.ALLREDUCE_LIST, inputs, outputs, op)

    def reduce(
        self, tensor: Tensor, out: "Tensor | None" = None, *, op: Op = "sum", root: int = 0
    ) -> Result:
        """Combines all ranks' tensors into the root's `out`, or in place there."""
        if root != self._rank:
            out = None
        elif out is None:
            out = tensor
        return self._issue(_core.REDUCE, tensor, out, op, root)

    def reduce_scatter(
        self, tensor: Tensor, out: Tensor, *, op: Op = "sum", counts: Sequence[int] | None = None
    ) -> Result:
        """`out` becomes this rank's block of the allreduce. `counts` are the blocks' lengths."""
        return self._issue(_core.REDUCE_SCATTER, tensor, out, op, None, None, counts)

    def broadcast(self, tensor: Tensor, root: int = 0) -> Result:
        """Copies the root's tensor into every other rank's."""
        return self._issue(
            _core.BROADCAST, tensor, None if root == self._rank else tensor, None, root
        )

    def barrier(self) -> Result:
        """Ends once every rank has entered it."""
        return self._issue(_core.BARRIER)

    def allgather(
        self, tensor: Tensor, out: Tensor, *, counts: Sequence[int] | None = None
    ) -> Result:
        """Each rank's tensor becomes a block of every `out`. `counts` are the blocks' lengths."""
        return self._issue(_core.ALLGATHER, tensor, out, None, None, None, None, counts)

    def alltoall(
        self,
        tensor: Tensor,
        out: "Tensor | None" = None,
        *,
        counts: Sequence[int] | None = None,
        out_counts: Sequence[int] | None = None,
    ) -> Result:
        """Block j of rank i's tensor becomes block i of rank j's `out`, or of its tensor.

        Uneven blocks need both `counts` and `out_counts`.
        """
        out = tensor if out is None else out
        return self._issue(_core.ALLTOALL, tensor, out, None, None, None, counts, out_counts)

    def gather(self, tensor: Tensor, out: "Tensor | None" = None, *, root: int = 0) -> Result:
        """Each rank's tensor becomes a block of the root's `out`."""
        return self._issue(_core.GATHER, tensor, out if root == self._rank else None, None, root)

    def scatter(self, tensor: "Tensor | None", out: Tensor, *, root: int = 0) -> Result:
        """Each rank's `out` becomes its block of the root's tensor."""
        return self._issue(_core.SCATTER, tensor, out, None, root)

    def send(self, tensor: Tensor, destination: int, *, tag: int = 0) -> Result:
        """Sends the tensor to one rank.

        A send of up to 64 KiB completes at once, while the peer holds no more than about 256 KiB of
        this rank's unreceived messages. Any other send waits for its receive.
        """
        return self._issue(_core.SEND, tensor, None, None, destination, tag)

    def _receive(self, out: Tensor, source: int | None, tag: int) -> Any:
        kind = _core.RECV_ANY if source is None else _core.RECV
        return self._issue(kind, None, out, None, source, tag)


class Requests(Collectives[_core.Request]):
    """The same calls, which start the work and give a request."""

    def recv(self, out: Tensor, source: int | None = None, *, tag: int = 0) -> _core.Request:
        """Receives from `source`, or from any rank. The request's `source` tells which."""
        request: _core.Request = self._receive(out, source, tag)
        return request
