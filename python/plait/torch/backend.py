"""c10d's Backend over a communicator: each of PyTorch's operations as plait's calls."""

import contextlib
import functools
import math
import warnings
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any, Concatenate, ParamSpec, TypeAlias

import torch
from torch import Tensor
from torch._C import _distributed_c10d as c10d

from plait._core import Request
from plait.collectives import Collectives
from plait.communicator import Communicator
from plait.errors import ArgumentError, Error, MismatchError, UnsupportedError
from plait.torch import monitor, sparse
from plait.torch.tensors import HALF_COMPLEX, Blocks, copy, plain
from plait.torch.work import Work, await_hook

NAME = "plait"

# Users' tags are not negative, as with gloo.
_MONITOR_TAG = -1
_BLOCK_TAG = -2

_NOT_SET = timedelta(0)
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

Tensors: TypeAlias = list[Tensor]
Options: TypeAlias = Any  # PyTorch has a class for each collective, and stubs that lack fields
Calls: TypeAlias = Collectives[Any]
Arguments = ParamSpec("Arguments")


class _Store:
    def __init__(self, store: c10d.Store) -> None:
        self._store: Any = store

    def set(self, key: str, value: bytes) -> None:
        self._store.set(key, value)

    def get(self, key: str) -> bytes | None:
        # The store's own wait would log every timeout, and be deaf to Ctrl-C.
        return bytes(self._store.get(key)) if self._store.check([key]) else None


def _collective(
    issue: Callable[Concatenate["Backend", Calls, Arguments], Work],
) -> Callable[..., Work]:
    """Gives the method calls that block, or that do not, as the options at the end ask."""

    @functools.wraps(issue)
    def method(self: "Backend", *arguments: Any) -> Work:
        options = arguments[-1]
        await_hook()
        self._sequence += 1
        timeout = options.timeout
        seconds = timeout.total_seconds() if timeout > _NOT_SET else None
        if options.asyncOp:
            work = issue(self, self.comm.start, *arguments)  # type: ignore[call-arg]
            work.seconds = seconds
            self._latest = work.requests
            return work.launch()
        if seconds is not None:
            self.comm.set_timeout(seconds)
        try:
            work = issue(self, self.comm, *arguments)  # type: ignore[call-arg]
            work.wait()
            return work
        finally:
            if seconds is not None:
                self.set_timeout(self._timeout)

    return method


class Backend(c10d.Backend):
    """`comm` is the group's communicator, for what torch.distributed has no words for."""

    # Reading one of these that a Python backend inherits recurses until the process crashes.
    supports_coalescing = False
    supports_reconfigure = False
    supports_shrinking = False
    supports_splitting = False
    supports_time_estimate = False
    supports_window = False

    def __init__(self, store: c10d.Store, rank: int, size: int, timeout: timedelta) -> None:
        super().__init__(rank, size)
        self.comm = Communicator(
            rank=rank, size=size, store=_Store(store), timeout=timeout.total_seconds()
        )
        self._timeout = timeout
        self._sequence = 0
        self._latest: Sequence[Request] = ()

    # ---- Arguments ----

    def _refusal(self, message: str, kind: type[Error] = ArgumentError) -> Error:
        self.comm._skip()
        return kind(message)

    def _only(self, items: Sequence[Any]) -> Any:
        if len(items) != 1:
            raise self._refusal(f"plait takes one tensor from each rank, not {len(items)}")
        return items[0]

    def _one_for_each_rank(self, tensors: Tensors, like: Tensor) -> Tensors:
        if len(tensors) != self.comm.size:
            raise self._refusal(f"the list has {len(tensors)} tensors for {self.comm.size} ranks")
        for tensor in tensors:
            if tensor.dtype != like.dtype:
                raise self._refusal(f"the tensors mix {like.dtype} and {tensor.dtype}")
        return tensors

    def _reduction(self, options: Options, tensor: Tensor) -> tuple[str, float | Tensor | None]:
        """plait's name for it, and the factor that PREMUL_SUM applies first."""
        op = options.reduceOp
        if op == _SUM:
            return "sum", None
        if op.op == c10d.ReduceOp.PREMUL_SUM:
            if not (tensor.is_floating_point() or tensor.is_complex()):
                raise self._refusal(f"PREMUL_SUM is not for {tensor.dtype}", UnsupportedError)
            return "sum", op.factor
        if tensor.dtype in HALF_COMPLEX and op.op != c10d.ReduceOp.AVG:
            raise self._refusal(f"{op.op.name} is not for {tensor.dtype}", UnsupportedError)
        return _REDUCTIONS[op.op], None

    def _counts(self, tensor: Tensor, rows: list[int]) -> list[int]:
        length, *rest = tensor.shape or (1,)
        size = self.comm.size
        if not rows and length % size:
            raise self._refusal(f"{length} rows cannot be split evenly among {size} ranks")
        if rows and sum(rows) != length:
            raise self._refusal(f"the split sizes {rows} do not add up to the {length} rows")
        return [count * math.prod(rest) for count in rows or [length // size] * size]

    # ---- Reductions ----

    @_collective
    def allreduce(self, calls: Calls, tensors: Tensors, options: Options) -> Work:
        tensor = self._only(tensors)
        op, factor = self._reduction(options, tensor)
        work = Work("all_reduce", tensors, tensors)
        if tensor.is_sparse:
            if op not in ("sum", "avg") or factor is not None:
                raise self._refusal("sparse tensors take only SUM and AVG", UnsupportedError)
            sparse.allreduce(self.comm, calls, work, tensor, self.comm.size if op == "avg" else 1)
            return work
        out = plain(tensor)
        work.add(calls.allreduce(_scaled(out, factor), out, op=op))
        return work

    allreduce_sparse = allreduce

    @_collective
    def allreduce_coalesced(self, calls: Calls, tensors: Tensors, options: Options) -> Work:
        work = Work("all_reduce", tensors, tensors)
        for dtype in dict.fromkeys(tensor.dtype for tensor in tensors):
            alike = [tensor for tensor in tensors if tensor.dtype == dtype]
            op, factor = self._reduction(options, alike[0])
            out = [plain(tensor) for tensor in alike]
            work.add(calls.allreduce_list([_scaled(each, factor) for each in out], out, op=op))
        return work

    @_collective
    def reduce(self, calls: Calls, tensors: Tensors, options: Options) -> Work:
        tensor = self._only(tensors)
        op, factor = self._reduction(options, tensor)
        work = Work("reduce", tensors, tensors)
        out = plain(tensor)
        work.add(calls.reduce(_scaled(out, factor), out, op=op, root=options.rootRank))
        return work

    @_collective
    def reduce_scatter(
        self, calls: Calls, outputs: Tensors, inputs: list[Tensors], options: Options
    ) -> Work:
        out = self._only(outputs)
        op, factor = self._reduction(options, out)
        blocks = Blocks(self._one_for_each_rank(self._only(inputs), out))
        work = Work("reduce_scatter", inputs[0], outputs)
        whole = _scaled(blocks.pack(), factor)
        work.add(calls.reduce_scatter(whole, plain(out), op=op, counts=blocks.uneven_counts))
        return work

    @_collective
    def reduce_scatter_single_coalesced(
        self, calls: Calls, outputs: Tensors, inputs: Tensors, options: Options
    ) -> Work:
        work = Work("reduce_scatter", inputs, outputs)
        for out, tensor in zip(outputs, inputs, strict=True):
            op, factor = self._reduction(options, tensor)
            work.add(calls.reduce_scatter(_scaled(plain(tensor), factor), plain(out), op=op))
        return work

    def reduce_scatter_single(self, out: Tensor, tensor: Tensor, options: Options) -> Work:
        return self.reduce_scatter_single_coalesced([out], [tensor], options)

    # ---- Movement ----

    @_collective
    def broadcast(self, calls: Calls, tensors: Tensors, options: Options) -> Work:
        work = Work("broadcast", tensors, tensors)
        work.add(calls.broadcast(plain(self._only(tensors)), options.rootRank))
        return work

    @_collective
    def barrier(self, calls: Calls, options: Options) -> Work:
        work = Work("barrier", [], [])
        work.add(calls.barrier())
        return work

    @_collective
    def allgather(
        self, calls: Calls, outputs: list[Tensors], inputs: Tensors, options: Options
    ) -> Work:
        if len(outputs) != len(inputs):
            raise self._refusal(f"there are {len(outputs)} lists for {len(inputs)} tensors")
        pairs = zip(outputs, inputs, strict=True)
        staged = [Blocks(self._one_for_each_rank(tensors, like)) for tensors, like in pairs]
        work = Work("all_gather", inputs, [out for tensors in outputs for out in tensors])
        for blocks, tensor in zip(staged, inputs, strict=True):
            work.add(calls.allgather(plain(tensor), blocks.flat, counts=blocks.uneven_counts))

        def unpack() -> None:
            for blocks in staged:
                blocks.unpack()

        work.finish_with(unpack)
        return work

    def allgather_coalesced(
        self, outputs: list[Tensors], inputs: Tensors, options: Options
    ) -> Work:
        """Here `outputs` has a list for each rank, with a tensor for each input."""
        if any(len(tensors) != len(inputs) for tensors in outputs):
            raise self._refusal(f"every rank's list must have {len(inputs)} tensors, as the input")
        return self.allgather([list(each) for each in zip(*outputs, strict=True)], inputs, options)

    @_collective
    def all_gather_single_coalesced(
        self, calls: Calls, outputs: Tensors, inputs: Tensors, options: Options
    ) -> Work:
        work = Work("all_gather", inputs, outputs)
        for out, tensor in zip(outputs, inputs, strict=True):
            work.add(calls.allgather(plain(tensor), plain(out)))
        return work

    def all_gather_single(self, out: Tensor, tensor: Tensor, options: Options) -> Work:
        return self.all_gather_single_coalesced([out], [tensor], options)

    @_collective
    def all_to_all_single(
        self,
        calls: Calls,
        out: Tensor,
        tensor: Tensor,
        out_rows: list[int],
        rows: list[int],
        options: Options,
    ) -> Work:
        work = Work("all_to_all", [tensor], [out])
        out, tensor = plain(out), plain(tensor)
        counts, out_counts = self._counts(tensor, rows), self._counts(out, out_rows)
        if rows or out_rows:
            work.add(calls.alltoall(tensor, out, counts=counts, out_counts=out_counts))
        else:
            work.add(calls.alltoall(tensor, out))
        return work

    @_collective
    def alltoall(self, calls: Calls, outputs: Tensors, inputs: Tensors, options: Options) -> Work:
        like = inputs[0] if inputs else torch.empty(0)
        sent, received = (Blocks(self._one_for_each_rank(each, like)) for each in (inputs, outputs))
        work = Work("all_to_all", inputs, outputs)
        work.add(
            calls.alltoall(
                sent.pack(), received.flat, counts=sent.counts, out_counts=received.counts
            )
        )
        work.finish_with(received.unpack)
        return work

    @_collective
    def gather_single(self, calls: Calls, out: Tensor, tensor: Tensor, options: Options) -> Work:
        work = Work("gather", [tensor], [out])
        work.add(calls.gather(plain(tensor), plain(out), root=options.rootRank))
        return work

    # Only the root of a gather or scatter knows whether its list is even. So the blocks travel as
    # messages, straight to their places, and an empty collective checks that the ranks agree.

    @_collective
    def gather(
        self, calls: Calls, outputs: list[Tensors], inputs: Tensors, options: Options
    ) -> Work:
        tensor, root = self._only(inputs), options.rootRank
        blocks = self._roots_blocks(outputs, tensor, root)
        work = Work("gather", inputs, outputs[0] if blocks else [])
        work.add(self.comm.start.gather(b"", bytearray(), root=root))
        if not blocks:
            work.add(calls.send(plain(tensor), root, tag=_BLOCK_TAG))
        for rank, block in enumerate(blocks):
            if rank == root:
                copy(block, plain(tensor))
            else:
                work.add(self.comm.start.recv(block, rank, tag=_BLOCK_TAG))
        return work

    @_collective
    def scatter(
        self, calls: Calls, outputs: Tensors, inputs: list[Tensors], options: Options
    ) -> Work:
        out, root = self._only(outputs), options.rootRank
        blocks = self._roots_blocks(inputs, out, root)
        work = Work("scatter", inputs[0] if blocks else [], outputs)
        work.add(self.comm.start.scatter(b"", bytearray(), root=root))
        if not blocks:
            work.add(self.comm.start.recv(plain(out), root, tag=_BLOCK_TAG))
        for rank, block in enumerate(blocks):
            if rank != root:
                work.add(self.comm.start.send(block, rank, tag=_BLOCK_TAG))
            else:
                work.finish_with(functools.partial(copy, plain(out), block))
        return work

    def _roots_blocks(self, lists: list[Tensors], own: Tensor, root: int) -> Tensors:
        if root != self.comm.rank:
            return []
        tensors = self._one_for_each_rank(self._only(lists), own)
        if tensors[root].numel() != own.numel():
            raise self._refusal(
                f"the root's tensor has {own.numel()} elements, "
                f"but its place in the list has {tensors[root].numel()}"
            )
        return [plain(tensor) for tensor in tensors]

    # ---- Send and receive ----

    def send(self, tensors: Tensors, destination: int, tag: int) -> Work:
        work = Work("send", tensors, [])
        work.add(self.comm.start.send(_message(tensors, tag), destination, tag=tag))
        return work.launch()

    def recv(self, tensors: Tensors, source: int | None, tag: int) -> Work:
        work = Work("recvAnySource" if source is None else "recv", tensors, tensors)
        work.add(self.comm.start.recv(_message(tensors, tag), source, tag=tag))
        return work.launch()

    def recv_anysource(self, tensors: Tensors, tag: int) -> Work:
        return self.recv(tensors, None, tag)

    def monitored_barrier(self, options: Options, wait_all_ranks: bool = False) -> None:
        timeout = options.timeout if options.timeout >= _NOT_SET else self._timeout
        monitor.barrier(self.comm, _MONITOR_TAG, timeout.total_seconds(), wait_all_ranks)

    # ---- The group's life ----

    def getBackendName(self) -> str:  # noqa: N802 (C++ looks it up by this name)
        return NAME

    @property
    def options(self) -> c10d.Backend.Options:
        return c10d.Backend.Options(NAME, self._timeout)

    def set_timeout(self, timeout: timedelta) -> None:
        self.comm.set_timeout(timeout.total_seconds())
        self._timeout = timeout

    def _set_sequence_number_for_group(self) -> None:
        """Every rank counts from 0."""

    def _get_sequence_number_for_group(self) -> int:
        return self._sequence

    def split(self, store: c10d.Store, ranks: list[int], options: Options) -> "Backend":
        """PyTorch asks for this when it splits a group that also has NCCL."""
        if self.comm.rank not in ranks:
            raise UnsupportedError("with plait, split_group needs every rank to join a group")
        return Backend(store, ranks.index(self.comm.rank), len(ranks), options._timeout)

    def abort(self) -> None:
        self.comm.abort()
        with contextlib.suppress(Error):
            self.comm.close()

    def shutdown(self) -> None:
        """Lets collectives in flight end. An exception would leave PyTorch's state half cleared."""
        with contextlib.suppress(Error):
            for request in self._latest:
                request.wait()
        try:
            self.comm.close()
        except MismatchError as error:
            warnings.warn(str(error), RuntimeWarning, stacklevel=2)
        except Error:
            pass  # about ranks that went first, which no longer matters


def _scaled(tensor: Tensor, factor: float | Tensor | None) -> Tensor:
    return tensor if factor is None else (tensor * factor).to(tensor.dtype).view(tensor.shape)


def _message(tensors: Tensors, tag: int) -> Tensor:
    if len(tensors) != 1:
        raise ArgumentError(f"a message is one tensor, not {len(tensors)}")
    if tag < 0:
        raise ArgumentError(f"the tag {tag} is negative")
    return plain(tensors[0])
