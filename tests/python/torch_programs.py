"""Random programs for torch.distributed, and a reference that runs them in one process.

A program is a list of steps. Every rank derives the whole of it from the seed, issues the steps
that it takes part in, in order, and waits for them at times of its own. Tensors are views into
flat buffers, and whole buffers are compared, so a write outside a view is noticed too.

The reference reads all the inputs of a step, and then writes its outputs in the order of their
list. Programs use arguments that gloo accepts, though it does not get them all right, except in
those that are marked `may_end_gloo`.
"""

import math
import random
import time
from dataclasses import dataclass, field

import torch
import torch.distributed as dist

from torch_steps import REDUCING, REDUCTIONS, TAKE_COMPLEX, Call, Choices, reduce_scatter

RANKS = 4
# The members of the groups that outlive the programs. Two of them have all the ranks.
GROUPS = [(0, 1, 2, 3), (0, 1, 2, 3), (0, 1), (1, 3), (0, 2, 3), (2,)]

INTEGERS = [torch.uint8, torch.int8, torch.int32, torch.int64]
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
COMPLEX = [torch.complex64, torch.complex128]


@dataclass(frozen=True)
class View:
    buffer: int
    offset: int
    shape: tuple
    strides: tuple

    def of(self, buffers):
        return buffers[self.buffer].as_strided(self.shape, self.strides, self.offset)


@dataclass
class Buffer:
    dtype: torch.dtype
    length: int
    last_step: int


@dataclass
class Part:
    """What one rank does in a step."""

    inputs: list
    outputs: list
    waits_first: set  # earlier steps, among them those whose buffers this one uses
    wait: str  # "block", "work", "future" or "poll"


@dataclass
class Step:
    title: str
    group: int
    ranks: tuple
    call: Call = field(repr=False)
    parts: list


def row_major(shape):
    return tuple(math.prod(shape[index + 1 :]) for index in range(len(shape)))


class Program:
    """`is_plain` says that its tensors are contiguous, and that none overlaps another in a step."""

    def __init__(self, seed, kinds):
        self.seed = seed
        self._rng = rng = random.Random(seed)
        self.is_plain = rng.random() < 0.3
        self._buffers = [[] for _ in range(RANKS)]
        self._dtypes = rng.sample([*INTEGERS, *FLOATS, torch.bool], 2)
        self._groups = rng.choices(range(len(GROUPS)), [4, 2, 2, 2, 3, 1], k=3)
        self.own_group = None  # the members of a group that the program makes and destroys
        if rng.random() < 0.05:
            self.own_group = tuple(sorted(rng.sample(range(RANKS), rng.randint(2, RANKS))))
            self._groups.append(len(GROUPS))
        self.steps, self.may_end_gloo = [], False
        for _ in range(rng.randint(2, 10)):
            self.steps.append(self._draw_step(rng.choice(kinds)))

    def _draw_shape(self):
        rng = self._rng
        if rng.random() < 0.04:
            return (rng.randint(1, 9), int(2 ** rng.uniform(9, 16)))
        if rng.random() < 0.04:
            return rng.choice([(0,), (0, 3)])
        return tuple(rng.randint(1, 6) for _ in range(rng.randint(1, 3)))

    def _draw_step(self, kind):
        rng = self._rng
        group = rng.choice(self._groups)
        ranks = [*GROUPS, self.own_group][group]
        dtype = rng.choice(self._dtypes)
        ops = list(REDUCTIONS)
        op = rng.choice(ops[:4] if dtype in FLOATS else ops[2:] if dtype == torch.bool else ops)
        if kind in TAKE_COMPLEX and rng.random() < 0.1:
            dtype, op = rng.choice(COMPLEX), "SUM"
        root, tag = rng.randrange(len(ranks)), 2 + len(self.steps)
        call = kind(Choices(rng, ranks, self._draw_shape(), op, root, tag))
        # Sums and products of fresh floats are exact in any order. Those of results may not be.
        may_round = kind in REDUCING and op in ops[:2] and dtype not in INTEGERS
        parts = [
            self._draw_part(call, member, rank, dtype, may_reuse=not may_round)
            for member, rank in enumerate(ranks)
        ]
        # gloo copies a rank's own block to the output, and raises if the two overlap in part.
        self.may_end_gloo |= kind is reduce_scatter and any(
            part.inputs[member] != part.outputs[0]
            and part.inputs[member].buffer == part.outputs[0].buffer
            for member, part in enumerate(parts)
        )
        return Step(f"{kind.__name__} {dtype} {op} root {root}", group, ranks, call, parts)

    def _draw_part(self, call, member, rank, dtype, may_reuse):
        rng, now, buffers = self._rng, len(self.steps), self._buffers[rank]
        waits_first = {step for step in range(now) if rng.random() < 0.1}
        overlaps = not self.is_plain and rng.random() < 0.3
        views = []

        def draw_buffer(length):
            fitting = [
                index
                for index, buffer in enumerate(buffers)
                if buffer.dtype == dtype and buffer.length >= length and buffer.last_step < now
            ]
            if may_reuse and fitting and rng.random() < 0.4:
                index = rng.choice(fitting)
                waits_first.add(buffers[index].last_step)
                buffers[index].last_step = now
                return index
            buffers.append(Buffer(dtype, length + rng.randint(0, 8), now))
            return len(buffers) - 1

        def draw_view(shape, is_written):
            strides = self._draw_strides(shape, is_written) if call.takes_strides else None
            strides = strides or row_major(shape)
            last = sum((n - 1) * stride for n, stride in zip(shape, strides, strict=True))
            # gloo takes some views for contiguous, and must stay inside the buffer when it does.
            length = max(last + 1, math.prod(shape))
            fitting = [view for view in views if buffers[view.buffer].length >= length]
            if overlaps and fitting and rng.random() < 0.6:
                other = rng.choice(fitting)
                if other.shape == shape and (0 not in other.strides) and rng.random() < 0.6:
                    return other
                index = other.buffer
            else:
                index = draw_buffer(length)
            room = buffers[index].length - length
            offset = rng.choice([0, rng.randint(0, room), min(room, member * length)])
            views.append(View(index, offset, shape, strides))
            return views[-1]

        in_place = call.outputs is None
        wanted = [(shape, in_place) for shape in call.inputs[member]]
        wanted += [] if in_place else [(shape, True) for shape in call.outputs[member]]
        drawn = {}
        # The longest comes first, so that the others fit into its buffer.
        for index in sorted(range(len(wanted)), key=lambda i: -math.prod(wanted[i][0])):
            drawn[index] = draw_view(*wanted[index])
        count = len(call.inputs[member])
        inputs = [drawn[index] for index in range(count)]
        outputs = inputs if in_place else [drawn[index] for index in range(count, len(wanted))]
        ways = ["block", "work", "work", *(["future", "poll"] if call.has_future else [])]
        return Part(inputs, outputs, waits_first, rng.choice(ways))

    def _draw_strides(self, shape, is_written):
        rng = self._rng
        if self.is_plain or not shape or 0 in shape or rng.random() < 0.8:
            return None
        form = rng.choice(["gaps", "padded rows", "transposed", *([] if is_written else ["same"])])
        if form == "gaps":
            return tuple(2 * stride for stride in row_major(shape))
        if form == "padded rows":
            return row_major((*shape[:-1], shape[-1] + 3))
        if form == "transposed":
            return row_major(shape[::-1])[::-1]
        return (0, *row_major(shape)[1:])

    def fresh_buffers(self, rank):
        generator = torch.Generator().manual_seed(self.seed * RANKS + rank)

        def fill(dtype, length):
            if dtype in COMPLEX:
                return torch.view_as_complex(fill(dtype.to_real(), 2 * length).view(-1, 2))
            low, high = (
                (0, 2) if dtype == torch.bool else (-99, 99) if dtype in INTEGERS else (-4, 5)
            )
            return torch.randint(low, high, (length,), generator=generator).to(dtype)

        return [fill(buffer.dtype, buffer.length) for buffer in self._buffers[rank]]

    def reference(self, rank):
        """That rank's buffers at the end."""
        memory = [self.fresh_buffers(each) for each in range(RANKS)]
        for step in self.steps:
            members = list(zip(step.ranks, step.parts, strict=True))
            inputs = [
                [view.of(memory[each]).flatten().clone() for view in part.inputs]
                for each, part in members
            ]
            for member, (each, part) in enumerate(members):
                for view, flat in zip(part.outputs, step.call.expect(inputs, member), strict=True):
                    out = view.of(memory[each])
                    if step.call.spoils(member):
                        out.zero_()
                    elif len(flat) < out.numel():  # a receive with room to spare
                        out[: len(flat)] = flat
                    else:
                        out.copy_(flat.view(out.shape))
        return memory[rank]

    def run(self, rank, backend, groups):
        """That rank's buffers at the end. `groups` are the backend's, as GROUPS lists them."""
        buffers, pending = self.fresh_buffers(rank), {}
        order = random.Random(self.seed * RANKS + rank)
        if self.own_group:
            groups = [*groups, dist.new_group(list(self.own_group), backend=backend)]

        def wait_for(steps):
            for index in order.sample(sorted(steps), len(steps)):
                if index in pending:
                    pending.pop(index)()

        for index, step in enumerate(self.steps):
            if rank in step.ranks:
                member = step.ranks.index(rank)
                wait_for(step.parts[member].waits_first)
                pending[index] = _issue(step, member, buffers, groups[step.group])
        wait_for(set(pending))
        if self.own_group and rank in self.own_group:
            dist.barrier(groups[-1])  # gloo's ranks must not close connections that others read
            dist.destroy_process_group(groups[-1])
        return buffers

    def __str__(self):
        return "\n".join(f"{index}: {step}" for index, step in enumerate(self.steps))


def _issue(step, member, buffers, group):
    """Gives the function that waits for the step."""
    part = step.parts[member]
    inputs, outputs = ([view.of(buffers) for view in each] for each in (part.inputs, part.outputs))
    handle = step.call.issue(member, inputs, outputs, group=group, async_op=part.wait != "block")
    is_work = isinstance(handle, dist.Work)
    if is_work and part.wait == "future":
        handle = handle.get_future()  # which drops the work

    def wait():
        while is_work and part.wait == "poll" and not handle.is_completed():
            time.sleep(0.0002)
        if handle is not None and not (is_work and part.wait == "poll"):
            handle.wait()
        if step.call.spoils(member):
            outputs[0].zero_()

    return wait
