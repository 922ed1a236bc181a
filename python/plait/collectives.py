"""The collectives, written once for calls that block and for calls that give a request."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeAlias, TypeVar

from plait import _core
from plait.errors import ArgumentError
from plait.reductions import Op

if TYPE_CHECKING:
    import numpy as np
    from typing_extensions import Buffer


class SupportsDLPack(Protocol):
    @property
    def __dlpack__(self) -> Callable[..., Any]: ...


Tensor: TypeAlias = "SupportsDLPack | Buffer"
Operand: TypeAlias = "Tensor | complex | np.generic"  # to a type checker, an int is a complex
Result = TypeVar("Result")


class Collectives(Generic[Result]):
    """Every rank makes these calls in the same order, except for sends and receives.

    Elements are matched in row-major order, whatever the shapes and strides, and counts are in
    elements. Where a tensor has a block for each rank, they lie back to back in rank order.

    `timeout` is how many seconds that one call may go without progress. None stands for the
    communicator's timeout, and math.inf for none.
    """

    def __init__(self, issue: Callable[..., Result], rank: int, skip: Callable[[], None]) -> None:
        self._issue = issue
        self._rank = rank
        self._skip = skip

    def allreduce(
        self,
        tensor: Operand,
        out: "Tensor | None" = None,
        *,
        op: Op = "sum",
        timeout: float | None = None,
    ) -> Result:
        """Combines all ranks' tensors into `out`, or in place."""
        return self._issue(_core.ALLREDUCE, timeout, tensor, tensor if out is None else out, op)

    def allreduce_list(
        self,
        tensors: Iterable[Operand],
        out: Iterable[Tensor] | None = None,
        *,
        op: Op = "sum",
        timeout: float | None = None,
    ) -> Result:
        """One allreduce over several tensors of one dtype."""
        inputs = tuple(tensors)
        outputs = inputs if out is None else tuple(out)
        if len(inputs) != len(outputs):
            self._skip()
            raise ArgumentError(f"there are {len(outputs)} outputs for {len(inputs)} tensors")
        return self._issue(_core.ALLREDUCE_LIST, timeout, inputs, outputs, op)

    def reduce(
        self,
        tensor: Operand,
        out: "Tensor | None" = None,
        *,
        op: Op = "sum",
        root: int = 0,
        timeout: float | None = None,
    ) -> Result:
        """Combines all ranks' tensors into the root's `out`, or in place there."""
        output = None if root != self._rank else tensor if out is None else out
        return self._issue(_core.REDUCE, timeout, tensor, output, op, root)

    def scan(
        self,
        tensor: Operand,
        out: "Tensor | None" = None,
        *,
        op: Op = "sum",
        timeout: float | None = None,
    ) -> Result:
        """Combines the tensors of this rank and those before it into `out`, or in place."""
        return self._issue(_core.SCAN, timeout, tensor, tensor if out is None else out, op)

    def exscan(
        self,
        tensor: Operand,
        out: "Tensor | None" = None,
        *,
        op: Op = "sum",
        timeout: float | None = None,
    ) -> Result:
        """As scan, but of the ranks before this one. Rank 0's output is left unchanged."""
        return self._issue(_core.EXSCAN, timeout, tensor, tensor if out is None else out, op)

    def reduce_scatter(
        self,
        tensor: Operand,
        out: Tensor,
        *,
        op: Op = "sum",
        counts: Sequence[int] | None = None,
        timeout: float | None = None,
    ) -> Result:
        """`out` becomes this rank's block of the allreduce. `counts` are the blocks' lengths."""
        return self._issue(_core.REDUCE_SCATTER, timeout, tensor, out, op, None, None, counts)

    def broadcast(self, tensor: Operand, root: int = 0, *, timeout: float | None = None) -> Result:
        """Copies the root's tensor into every other rank's."""
        return self._issue(
            _core.BROADCAST, timeout, tensor, None if root == self._rank else tensor, None, root
        )

    def barrier(self, *, timeout: float | None = None) -> Result:
        """Ends once every rank has entered it."""
        return self._issue(_core.BARRIER, timeout)

    def allgather(
        self,
        tensor: Operand,
        out: "Tensor | None" = None,
        *,
        counts: Sequence[int] | None = None,
        timeout: float | None = None,
    ) -> Result:
        """Each rank's tensor becomes a block of every `out`. `counts` are the blocks' lengths."""
        return self._issue(_core.ALLGATHER, timeout, tensor, out, None, None, None, None, counts)

    def alltoall(
        self,
        tensor: Operand,
        out: "Tensor | None" = None,
        *,
        counts: Sequence[int] | None = None,
        out_counts: Sequence[int] | None = None,
        timeout: float | None = None,
    ) -> Result:
        """Block j of rank i's tensor becomes block i of rank j's `out`, or of its tensor.

        Uneven blocks need both `counts` and `out_counts`.
        """
        output = tensor if out is None else out
        return self._issue(
            _core.ALLTOALL, timeout, tensor, output, None, None, None, counts, out_counts
        )

    def gather(
        self,
        tensor: Operand,
        out: "Tensor | None" = None,
        *,
        root: int = 0,
        counts: Sequence[int] | None = None,
        timeout: float | None = None,
    ) -> Result:
        """Each rank's tensor becomes a block of the root's `out`. All pass `counts`, or none."""
        out = out if root == self._rank else None
        return self._issue(_core.GATHER, timeout, tensor, out, None, root, None, None, counts)

    def scatter(
        self,
        tensor: "Tensor | None",
        out: Tensor,
        *,
        root: int = 0,
        counts: Sequence[int] | None = None,
        timeout: float | None = None,
    ) -> Result:
        """Each rank's `out` becomes its block of the root's tensor. All pass `counts`, or none."""
        return self._issue(_core.SCATTER, timeout, tensor, out, None, root, None, counts)

    def send(
        self, tensor: Operand, destination: int, *, tag: int = 0, timeout: float | None = None
    ) -> Result:
        """Sends the tensor to one rank.

        A send of up to 64 KiB completes at once, while the peer holds no more than about 256 KiB of
        this rank's unreceived messages. Any other send waits for its receive.
        """
        return self._issue(_core.SEND, timeout, tensor, None, None, destination, tag)

    def sendrecv(
        self,
        tensor: Operand,
        destination: int,
        out: "Tensor | None" = None,
        source: int | None = None,
        *,
        tag: int = 0,
        recv_tag: int | None = None,
        timeout: float | None = None,
    ) -> Result:
        """Sends the tensor while it receives into `out`, from `source` or from any rank.

        `recv_tag` defaults to `tag`. Only a scalar needs no `out`.
        """
        recv_tag = tag if recv_tag is None else recv_tag
        return self._issue(
            _core.SENDRECV,
            timeout,
            tensor,
            out,
            None,
            destination,
            tag,
            None,
            None,
            source,
            recv_tag,
        )

    def _receive(
        self, kind: int, out: "Tensor | None", source: int | None, tag: int, timeout: float | None
    ) -> Any:
        return self._issue(kind, timeout, None, out, None, source, tag)


class Requests(Collectives[_core.Request]):
    """The same calls, which start the work and give a request."""

    def recv(
        self, out: Tensor, source: int | None = None, *, tag: int = 0, timeout: float | None = None
    ) -> _core.Request:
        """Receives from `source`, or from any rank. The request's `source` tells which."""
        request: _core.Request = self._receive(_core.RECV, out, source, tag, timeout)
        return request

    def recv_up_to(
        self, out: Tensor, source: int | None = None, *, tag: int = 0, timeout: float | None = None
    ) -> _core.Request:
        """Receives a message that may be shorter than `out`. The request's `info` describes it."""
        request: _core.Request = self._receive(_core.RECV_UP_TO, out, source, tag, timeout)
        return request

    def probe(
        self, source: int | None = None, *, tag: int = 0, timeout: float | None = None
    ) -> _core.Request:
        """Ends once there is a message to receive. The request's `info` describes it."""
        request: _core.Request = self._receive(_core.PROBE, None, source, tag, timeout)
        return request
