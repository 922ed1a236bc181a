"""Allreduce of sparse tensors: every rank gathers all entries and adds them up, in rank order."""

from typing import Any

import torch
from torch import Tensor

from plait.collectives import Collectives
from plait.communicator import Communicator
from plait.errors import MismatchError
from plait.torch.work import Work


def _gather_rows(calls: Collectives[Any], work: Work, rows: Tensor, lengths: list[int]) -> Tensor:
    whole = rows.new_empty(sum(lengths), *rows.shape[1:])
    width = rows.shape[1:].numel()
    work.add(calls.allgather(rows, whole, counts=[length * width for length in lengths]))
    return whole


def allreduce(
    comm: Communicator, calls: Collectives[Any], work: Work, tensor: Tensor, divisor: int
) -> None:
    """The exchange of lengths blocks, since what follows must keep its place in the sequence."""
    local = tensor.detach().coalesce()
    layout = hash((local.sparse_dim(), *local.shape))
    headers = torch.empty(comm.size, 2, dtype=torch.int64)
    comm.allgather(torch.tensor([local._nnz(), layout]), headers)
    lengths, layouts = headers.t().tolist()
    for rank, other in enumerate(layouts):
        if other != layout:
            raise MismatchError(
                f"rank {comm.rank} passed a sparse tensor of shape {tuple(local.shape)} with "
                f"{local.sparse_dim()} sparse dimensions, but rank {rank} passed another kind"
            )
    indices = _gather_rows(calls, work, local.indices().t(), lengths)
    values = _gather_rows(calls, work, local.values(), lengths)

    def finish() -> None:
        total = torch.sparse_coo_tensor(indices.t(), values, local.shape, check_invariants=False)
        total = total.coalesce()
        with torch.no_grad():
            tensor.copy_(total if divisor == 1 else total / divisor)

    work.finish_with(finish)
