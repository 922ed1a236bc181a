"""c10d's Backend over a communicator: each of PyTorch's operations as plait's calls."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import Any, Concatenate, ParamSpec, TypeAlias

import torch
from torch import Tensor

from plait.collectives import Requests
from plait.communicator import Communicator
from plait.errors import UnsupportedError
from plait.torch import monitor, sparse
from plait.torch.arguments import Options, Tensors, message
from plait.torch.life import Life
from plait.torch.tensors import Blocks, copy, plain, scaled
from plait.torch.work import Work, await_hook

# Users' tags are not negative, as with gloo.
_MONITOR_TAG = -1
_BLOCK_TAG = -2

_NOT_SET = timedelta(0)

Calls: TypeAlias = Communicator | Requests
Arguments = ParamSpec("Arguments")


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


class Backend(Life):
    """`comm` is the group's communicator, for what torch.distributed has no words for."""

    # ---- Reductions ----

    @_collective
    def allreduce(self, calls: Calls, tensors: Tensors, options: Options) -> Work:
        tensor = self._check.only(tensors)
        op, factor = self._check.reduction(options, tensor)
        work = Work("all_reduce", tensors, tensors)
        if tensor.is_sparse:
            if op not in ("sum", "avg") or factor is not None:
                raise self._check.refusal("sparse tensors take only SUM and AVG", UnsupportedError)
            sparse.allreduce(self.comm, calls, work, tensor, self.comm.size if op == "avg" else 1)
            return work
        out = plain(tensor)
        work.add(calls.allreduce(scaled(out, factor), out, op=op))
        return work

    allreduce_sparse = allreduce

    @_collective
    def allreduce_coalesced(self, calls: Calls, tensors: Tensors, options: Options) -> Work:
        work = Work("all_reduce", tensors, tensors)
        for dtype in dict.fromkeys(tensor.dtype for tensor in tensors):
            alike = [tensor for tensor in tensors if tensor.dtype == dtype]
            op, factor = self._check.reduction(options, alike[0])
            out = [plain(tensor) for tensor in alike]
            work.add(calls.allreduce_list([scaled(each, factor) for each in out], out, op=op))
        return work

    @_collective
    def reduce(self, calls: Calls, tensors: Tensors, options: Options) -> Work:
        tensor = self._check.only(tensors)
        op, factor = self._check.reduction(options, tensor)
        work = Work("reduce", tensors, tensors)
        out = plain(tensor)
        work.add(calls.reduce(scaled(out, factor), out, op=op, root=options.rootRank))
        return work

    @_collective
    def reduce_scatter(
        self, calls: Calls, outputs: Tensors, inputs: list[Tensors], options: Options
    ) -> Work:
        out = self._check.only(outputs)
        op, factor = self._check.reduction(options, out)
        blocks = Blocks(self._check.one_for_each_rank(self._check.only(inputs), out))
        work = Work("reduce_scatter", inputs[0], outputs)
        whole = scaled(blocks.pack(), factor)
        work.add(calls.reduce_scatter(whole, plain(out), op=op, counts=blocks.uneven_counts))
        return work

    @_collective
    def reduce_scatter_single_coalesced(
        self, calls: Calls, outputs: Tensors, inputs: Tensors, options: Options
    ) -> Work:
        work = Work("reduce_scatter", inputs, outputs)
        for out, tensor in zip(outputs, inputs, strict=True):
            op, factor = self._check.reduction(options, tensor)
            work.add(calls.reduce_scatter(scaled(plain(tensor), factor), plain(out), op=op))
        return work

    def reduce_scatter_single(self, out: Tensor, tensor: Tensor, options: Options) -> Work:
        return self.reduce_scatter_single_coalesced([out], [tensor], options)

    # ---- Movement ----

    @_collective
    def broadcast(self, calls: Calls, tensors: Tensors, options: Options) -> Work:
        work = Work("broadcast", tensors, tensors)
        work.add(calls.broadcast(plain(self._check.only(tensors)), options.rootRank))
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
            raise self._check.refusal(f"there are {len(outputs)} lists for {len(inputs)} tensors")
        pairs = zip(outputs, inputs, strict=True)
        staged = [Blocks(self._check.one_for_each_rank(tensors, like)) for tensors, like in pairs]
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
            raise self._check.refusal(
                f"every rank's list must have {len(inputs)} tensors, as the input"
            )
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
        counts, out_counts = self._check.counts(tensor, rows), self._check.counts(out, out_rows)
        if rows or out_rows:
            work.add(calls.alltoall(tensor, out, counts=counts, out_counts=out_counts))
        else:
            work.add(calls.alltoall(tensor, out))
        return work

    @_collective
    def alltoall(self, calls: Calls, outputs: Tensors, inputs: Tensors, options: Options) -> Work:
        like = inputs[0] if inputs else torch.empty(0)
        sent, received = (
            Blocks(self._check.one_for_each_rank(each, like)) for each in (inputs, outputs)
        )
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
        tensor, root = self._check.only(inputs), options.rootRank
        blocks = self._check.roots_blocks(outputs, tensor, root)
        work = Work("gather", inputs, outputs[0] if blocks else [])
        work.add(calls.gather(b"", bytearray(), root=root))
        with self._aborting_on_error():
            if blocks:
                copy(blocks[root], plain(tensor))  # first, since it may be another rank's place
                for rank, each in self._others(calls):
                    work.add(each.recv(blocks[rank], rank, tag=_BLOCK_TAG))
            else:
                work.add(calls.send(plain(tensor), root, tag=_BLOCK_TAG))
        return work

    @_collective
    def scatter(
        self, calls: Calls, outputs: Tensors, inputs: list[Tensors], options: Options
    ) -> Work:
        out, root = self._check.only(outputs), options.rootRank
        blocks = self._check.roots_blocks(inputs, out, root)
        work = Work("scatter", inputs[0] if blocks else [], outputs)
        work.add(calls.scatter(b"", bytearray(), root=root))
        with self._aborting_on_error():
            if blocks:
                for rank, each in self._others(calls):
                    work.add(each.send(blocks[rank], rank, tag=_BLOCK_TAG))
                work.finish_with(functools.partial(copy, plain(out), blocks[root]))
            else:
                work.add(calls.recv(plain(out), root, tag=_BLOCK_TAG))
        return work

    def _others(self, calls: Calls) -> list[tuple[int, Calls]]:
        """Each other rank, with the calls to reach it by. Only the last may block."""
        ranks = [rank for rank in range(self.comm.size) if rank != self.comm.rank]
        return [(rank, calls if rank == ranks[-1] else self.comm.start) for rank in ranks]

    @contextlib.contextmanager
    def _aborting_on_error(self) -> Iterator[None]:
        """The others go on with their messages, which the next call would take for its own."""
        try:
            yield
        except BaseException:
            self.comm.abort()
            raise

    # ---- Send and receive ----

    def send(self, tensors: Tensors, destination: int, tag: int) -> Work:
        work = Work("send", tensors, [])
        work.add(self.comm.start.send(message(tensors, tag), destination, tag=tag))
        return work.launch()

    def recv(self, tensors: Tensors, source: int | None, tag: int) -> Work:
        work = Work("recvAnySource" if source is None else "recv", tensors, tensors)
        work.add(self.comm.start.recv(message(tensors, tag), source, tag=tag))
        return work.launch()

    def recv_anysource(self, tensors: Tensors, tag: int) -> Work:
        return self.recv(tensors, None, tag)

    def monitored_barrier(self, options: Options, wait_all_ranks: bool = False) -> None:
        timeout = options.timeout if options.timeout >= _NOT_SET else self._timeout
        monitor.barrier(self.comm, _MONITOR_TAG, timeout.total_seconds(), wait_all_ranks)
