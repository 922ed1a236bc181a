"""The kinds of step in a random program: how each is issued, and what its result must be."""

import functools
import math
import random
from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.distributed as dist
from torch.distributed import ReduceOp

from torch_versions import all_gather_single, reduce_scatter_single

REDUCTIONS = {
    "SUM": torch.add,
    "PRODUCT": torch.mul,
    "MIN": torch.minimum,
    "MAX": torch.maximum,
    "BAND": torch.bitwise_and,
    "BOR": torch.bitwise_or,
    "BXOR": torch.bitwise_xor,
}


@dataclass
class Call:
    """One of torch.distributed's functions. Lists have an item for each member of the group."""

    inputs: list  # the shapes of a member's input tensors
    outputs: list | None  # the same for its outputs; None if the call works in place
    issue: Callable  # (member, inputs, outputs, group=, async_op=) gives a work, a future or None
    expect: Callable  # (the flat inputs of all members, member) gives that member's flat outputs
    takes_strides: bool = True
    has_future: bool = True
    spoils: Callable = lambda member: False  # whether that member's result is unspecified


@dataclass
class Choices:
    """What is drawn for a step before its kind decides what to use."""

    rng: random.Random
    ranks: tuple
    shape: tuple  # of one or more dimensions
    op: str
    root: int  # a member, not a rank of the default group
    unique_tag: int

    @property
    def size(self):
        return len(self.ranks)

    @property
    def whole(self):
        """The shape of as many blocks as there are members."""
        return (self.size * self.shape[0], *self.shape[1:])

    def each(self, *shapes):
        return [list(shapes)] * self.size

    def at_root(self, *shapes):
        return [list(shapes) if member == self.root else [] for member in range(self.size)]

    def reduced(self, inputs, index=0):
        return functools.reduce(REDUCTIONS[self.op], [tensors[index] for tensors in inputs])

    @property
    def reduce_op(self):
        return getattr(ReduceOp, self.op)


def firsts(inputs):
    return [tensors[0] for tensors in inputs]


def block(flat, member, size):
    return flat.view(size, len(flat) // size)[member]


def all_reduce(c):
    return Call(
        c.each(c.shape if c.rng.random() < 0.9 else ()),
        None,
        lambda _, x, __, **how: dist.all_reduce(x[0], c.reduce_op, **how),
        lambda x, _: [c.reduced(x)],
    )


def all_reduce_coalesced(c):
    shapes = [c.rng.choice([c.shape, (3,), (2, 2)]) for _ in range(c.rng.randint(1, 4))]
    return Call(
        c.each(*shapes),
        None,
        lambda _, x, __, **how: dist.all_reduce_coalesced(x, c.reduce_op, **how),
        lambda x, _: [c.reduced(x, index) for index in range(len(shapes))],
    )


def reduce(c):
    return Call(
        c.each(c.shape),
        None,
        lambda _, x, __, **how: dist.reduce(x[0], c.ranks[c.root], c.reduce_op, **how),
        lambda x, _: [c.reduced(x)],
        spoils=lambda member: member != c.root,
    )


def reduce_scatter(c):
    return Call(
        c.each(*[c.shape] * c.size),
        c.each(c.shape),
        lambda _, x, out, **how: dist.reduce_scatter(out[0], x, c.reduce_op, **how),
        lambda x, member: [c.reduced(x, member)],
        has_future=False,
    )


def reduce_scatter_tensor(c):
    return Call(
        c.each(c.whole),
        c.each(c.shape),
        lambda _, x, out, **how: reduce_scatter_single(out[0], x[0], c.reduce_op, **how),
        lambda x, member: [block(c.reduced(x), member, c.size)],
        has_future=False,
    )


def broadcast(c):
    return Call(
        c.each(c.shape),
        None,
        lambda _, x, __, **how: dist.broadcast(x[0], c.ranks[c.root], **how),
        lambda x, _: x[c.root],
    )


def barrier(c):
    return Call(c.each(), None, lambda *_, **how: dist.barrier(**how), lambda *_: [])


def all_gather(c):
    return Call(
        c.each(c.shape),
        c.each(*[c.shape] * c.size),
        lambda _, x, out, **how: dist.all_gather(out, x[0], **how),
        lambda x, _: firsts(x),
    )


def all_gather_tensor(c):
    return Call(
        c.each(c.shape),
        c.each(c.whole),
        lambda _, x, out, **how: all_gather_single(out[0], x[0], **how),
        lambda x, _: [torch.cat(firsts(x))],
    )


def all_gather_coalesced(c):
    def issue(_, x, out, **how):
        return dist.all_gather_coalesced([out[i : i + 2] for i in range(0, len(out), 2)], x, **how)

    return Call(
        c.each(c.shape, (3,)),
        c.each(*[c.shape, (3,)] * c.size),
        issue,
        lambda x, _: [tensor for tensors in x for tensor in tensors],
    )


def gather(c):
    return Call(
        c.each(c.shape),
        c.at_root(*[c.shape] * c.size),
        lambda _, x, out, **how: dist.gather(x[0], out or None, c.ranks[c.root], **how),
        lambda x, member: firsts(x) if member == c.root else [],
    )


def scatter(c):
    return Call(
        c.at_root(*[c.shape] * c.size),
        c.each(c.shape),
        lambda _, x, out, **how: dist.scatter(out[0], x or None, c.ranks[c.root], **how),
        lambda x, member: [x[c.root][member]],
    )


def all_to_all(c):
    return Call(
        c.each(*[c.shape] * c.size),
        c.each(*[c.shape] * c.size),
        lambda _, x, out, **how: dist.all_to_all(out, x, **how),
        lambda x, member: [tensors[member] for tensors in x],
    )


def all_to_all_even(c):
    return Call(
        c.each(c.whole),
        c.each(c.whole),
        lambda _, x, out, **how: dist.all_to_all_single(out[0], x[0], **how),
        lambda x, member: [torch.cat([block(each, member, c.size) for each in firsts(x)])],
        takes_strides=False,
    )


def all_to_all_uneven(c):
    sent = [[c.rng.randint(0, c.shape[0]) for _ in c.ranks] for _ in c.ranks]
    received = [list(column) for column in zip(*sent, strict=True)]
    rest = c.shape[1:]

    def issue(member, x, out, **how):
        return dist.all_to_all_single(out[0], x[0], received[member], sent[member], **how)

    def expect(x, member):
        counts = [[rows * math.prod(rest) for rows in row] for row in sent]
        return [torch.cat([x[other][0].split(counts[other])[member] for other in range(c.size)])]

    inputs, outputs = ([[(sum(rows), *rest)] for rows in table] for table in (sent, received))
    return Call(inputs, outputs, issue, expect, takes_strides=False)


def message(c):
    if c.size == 1:
        return barrier(c)
    sender, receiver = c.rng.sample(range(c.size), 2)
    from_any = c.rng.random() < 0.3
    # Messages that share a tag must keep their order. One from any source has its tag to itself.
    tag = c.unique_tag if from_any else c.rng.randrange(2)
    source = None if from_any else c.ranks[sender]
    length, spare = math.prod(c.shape), c.rng.choice([0, 0, 0, 1, 100])
    if from_any and length + spare == 0:
        spare = 1  # gloo refuses to receive nothing from any source

    def issue(member, x, out, group, async_op):
        if member == sender:
            return (dist.isend if async_op else dist.send)(x[0], c.ranks[receiver], group, tag)
        if member == receiver and async_op:
            return dist.irecv(out[0], source, group, tag)
        if member == receiver:
            assert dist.recv(out[0], source, group, tag) == c.ranks[sender]
        return None

    return Call(
        [[c.shape] if member == sender else [] for member in range(c.size)],
        [[(length + spare,)] if member == receiver else [] for member in range(c.size)],
        issue,
        lambda x, member: x[sender] if member == receiver else [],
        takes_strides=False,
        has_future=False,
    )


REDUCING = [all_reduce, all_reduce_coalesced, reduce, reduce_scatter, reduce_scatter_tensor]
MOVING = [broadcast, barrier, all_gather, all_gather_tensor, all_gather_coalesced, gather, scatter]
KINDS = [*REDUCING, *MOVING, all_to_all, all_to_all_even, all_to_all_uneven, *[message] * 4]
TAKE_COMPLEX = [all_reduce, broadcast, all_gather, message]
