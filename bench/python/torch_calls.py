"""Each call of torch.distributed in each of its forms, ready to be timed.

A size is that of one rank's block: the whole tensor of a reduction or broadcast, and what one
rank sends to or gets from one other in the other calls.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from torch import Tensor

from timing import TimedCall

Group = Any  # PyTorch's annotations do not allow for what its own functions return


class Tensors:
    """The input and output of one size, which all the calls and backends share."""

    def __init__(self, size: int) -> None:
        self.rank, self.ranks = dist.get_rank(), dist.get_world_size()
        self.inputs, self.outputs = torch.zeros(2, self.ranks, size // 4)
        self.results: list[Tensor] = []  # of a call that makes its own output

    def prepare(self) -> None:
        self.inputs.fill_(self.rank + 1)
        self.outputs.zero_()
        self.results.clear()


def _holds(tensor: Tensor, values: list[int]) -> bool:
    """Whether each of its equal blocks is full of the value for it."""
    blocks = tensor.view(len(values), -1)
    return blocks.amin(1).tolist() == blocks.amax(1).tolist() == values


def _newest(module: object, *names: str) -> Any:
    return next(getattr(module, name) for name in names if hasattr(module, name))


def _collectives(t: Tensors) -> dict[str, tuple[Any, ...]]:
    """For each: the function, its arguments, the tensor that has the result, and its values."""
    x, out, whole, whole_out = t.inputs[0], t.outputs[0], t.inputs.view(-1), t.outputs.view(-1)
    blocks, out_blocks = list(t.inputs), list(t.outputs)
    each = list(range(1, t.ranks + 1))
    total, is_root = [sum(each)], t.rank == 0
    all_gather = _newest(dist, "all_gather_single", "all_gather_into_tensor")
    reduce_scatter = _newest(dist, "reduce_scatter_single", "reduce_scatter_tensor")
    halves, out_halves = list(x.chunk(2)), [list(block.chunk(2)) for block in out_blocks]
    return {
        "all_reduce": (dist.all_reduce, [x], x, total),
        "all_reduce_coalesced": (dist.all_reduce_coalesced, [halves], x, total),
        "reduce": (dist.reduce, [x, 0], *((x, total) if is_root else (out, [0]))),
        "broadcast": (dist.broadcast, [x, 0], x, [1]),
        "all_gather": (dist.all_gather, [out_blocks, x], whole_out, each),
        "all_gather_single": (all_gather, [whole_out, x], whole_out, each),
        "all_gather_coalesced": (dist.all_gather_coalesced, [out_halves, halves], whole_out, each),
        "reduce_scatter": (dist.reduce_scatter, [out, blocks], out, total),
        "reduce_scatter_single": (reduce_scatter, [out, whole], out, total),
        "all_to_all": (dist.all_to_all, [out_blocks, blocks], whole_out, each),
        "all_to_all_single": (dist.all_to_all_single, [whole_out, whole], whole_out, each),
        "gather": (
            dist.gather,
            [x, out_blocks if is_root else None, 0],
            whole_out,
            each if is_root else [0],
        ),
        "scatter": (dist.scatter, [out, blocks if is_root else None, 0], out, [1]),
    }


def _timed(t: Tensors, call: Callable[[], object], result: Tensor, values: list[int]) -> TimedCall:
    return TimedCall(t.prepare, call, lambda: _holds(result, values))


def _plain_and_async(
    t: Tensors, group: Group, function: Any, arguments: list[Any], result: Tensor, values: list[int]
) -> tuple[TimedCall, TimedCall]:
    return (
        _timed(t, lambda: function(*arguments, group=group), result, values),
        _timed(t, lambda: function(*arguments, group=group, async_op=True).wait(), result, values),
    )


def _messages(t: Tensors, group: Group) -> dict[str, TimedCall]:
    """Ranks pair up, so their number must be even."""
    x, out, peer = t.inputs[0], t.outputs[0], t.rank ^ 1

    def there_and_back() -> None:
        if t.rank < peer:
            dist.send(x, peer, group)
        dist.recv(out, peer, group)
        if t.rank > peer:
            dist.send(x, peer, group)

    def exchange() -> None:
        works: list[Any] = [dist.irecv(out, peer, group), dist.isend(x, peer, group)]
        for work in works:
            work.wait()

    def batch() -> None:
        pair = [dist.P2POp(dist.irecv, out, peer, group), dist.P2POp(dist.isend, x, peer, group)]
        for work in dist.batch_isend_irecv(pair):
            work.wait()

    calls = {
        "`send` and `recv`, there and back": there_and_back,
        "`isend` and `irecv`, both ways": exchange,
        "`batch_isend_irecv`, both ways": batch,
    }
    return {name: _timed(t, call, out, [peer + 1]) for name, call in calls.items()}


def _functional(t: Tensors, group: Group) -> dict[str, TimedCall]:
    x, whole = t.inputs[0], t.inputs.view(-1)
    each = list(range(1, t.ranks + 1))
    total = [sum(each)]
    all_gather = _newest(functional, "all_gather_single", "all_gather_tensor")
    reduce_scatter = _newest(functional, "reduce_scatter_single", "reduce_scatter_tensor")
    all_gathers = _newest(
        functional, "all_gather_single_coalesced", "all_gather_into_tensor_coalesced"
    )
    reduce_scatters = _newest(
        functional, "reduce_scatter_single_coalesced", "reduce_scatter_tensor_coalesced"
    )
    halves = list(x.chunk(2))
    wholes = list(whole.split([t.ranks * len(half) for half in halves]))

    def timed(start: Callable[[], list[Any]], values: list[int]) -> TimedCall:
        return TimedCall(
            t.prepare,
            lambda: t.results.extend([result.wait() for result in start()]),
            lambda: bool(t.results) and all(_holds(result, values) for result in t.results),
        )

    return {
        "all_reduce": timed(lambda: [functional.all_reduce(x, "sum", group)], total),
        "all_reduce_coalesced": timed(
            lambda: functional.all_reduce_coalesced(halves, "sum", group), total
        ),
        "broadcast": timed(lambda: [functional.broadcast(x, 0, group)], [1]),
        "all_gather_single": timed(lambda: [all_gather(x, 0, group)], each),
        "all_gather_single_coalesced": timed(lambda: all_gathers(halves, group), each),
        "reduce_scatter_single": timed(lambda: [reduce_scatter(whole, "sum", 0, group)], total),
        "reduce_scatter_single_coalesced": timed(
            lambda: reduce_scatters(wholes, "sum", [0, 0], group), total
        ),
        "all_to_all_single": timed(
            lambda: [functional.all_to_all_single(whole, None, None, group)], each
        ),
    }


def every_call(t: Tensors, group: Group) -> dict[str, TimedCall]:
    """By the titles of their rows."""
    calls = {}
    for name, details in _collectives(t).items():
        calls[f"`{name}`"], calls[f"`{name}`, async"] = _plain_and_async(t, group, *details)
    calls |= _messages(t, group)
    return calls | {f"`{name}`, functional": call for name, call in _functional(t, group).items()}


def barriers(t: Tensors, group: Group) -> dict[str, TimedCall]:
    plain, in_background = _plain_and_async(t, group, dist.barrier, [], t.outputs, [0])
    return {"`barrier`": plain, "`barrier`, async": in_background}


def ways_to_wait(t: Tensors, group: Group, is_fake: bool, calls: int) -> dict[str, TimedCall]:
    """Of so many all_reduce calls in a row. The fake backend leaves the tensor as it is."""
    x, values = t.inputs[0], [t.rank + 1 if is_fake else sum(range(t.ranks + 1))]
    tensors = [t.outputs[0]] * (calls - 1) + [x]
    all_reduce: Any = dist.all_reduce

    def blocking() -> None:
        for tensor in tensors:
            all_reduce(tensor, group=group)

    def in_background() -> None:
        for tensor in tensors:
            all_reduce(tensor, group=group, async_op=True).wait()

    def through_future() -> None:
        for tensor in tensors:
            all_reduce(tensor, group=group, async_op=True).get_future().wait()

    ways = {
        "blocking": blocking,
        "`async_op` and `wait`": in_background,
        "through its future": through_future,
    }
    return {name: _timed(t, way, x, values) for name, way in ways.items()}
