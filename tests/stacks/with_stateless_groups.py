"""Groups that torch.distributed's own tables do not know, made and ended as vLLM does it."""

from datetime import timedelta

import torch
import torch.distributed as dist
import toy
from torch.distributed.distributed_c10d import ProcessGroupGloo, _unregister_process_group

TIMEOUT = timedelta(minutes=2)


def stateless_group(store, name, rank, size):
    store = dist.PrefixStore(name, store)
    backend = ProcessGroupGloo(store, rank, size, timeout=TIMEOUT)
    backend._set_sequence_number_for_group()
    group = dist.ProcessGroup(store, rank, size)
    group._set_default_backend(dist.ProcessGroup.BackendType.GLOO)
    group._register_backend(torch.device("cpu"), dist.ProcessGroup.BackendType.GLOO, backend)
    return group


def use(group):
    rank = group.rank()
    unfinished = torch.tensor([rank == 1], dtype=torch.int32)
    dist.all_reduce(unfinished, dist.ReduceOp.MAX, group)
    memory = torch.tensor([(1 << 40) + rank])
    dist.all_reduce(memory, dist.ReduceOp.MIN, group)
    tokens = torch.zeros(2, 2, dtype=torch.int32)
    tokens[:, rank] = 10 + rank
    dist.all_reduce(tokens, group=group)
    gathered = [torch.empty(3), torch.empty(3)]
    dist.all_gather(gathered, torch.full((3,), rank / 3), group)
    first = torch.tensor([7 + rank])
    group.broadcast(first, 0).wait()
    message = torch.tensor([rank + 0.5])
    (group.send if rank else group.recv)([message], 1 - rank, 0).wait()
    dist.barrier(group)
    return [group.name(), unfinished, memory, tokens, gathered, first, message]


store, rank, size = next(dist.rendezvous("env://", timeout=TIMEOUT))
results = {}
# The second group numbers the ranks the other way round, and has a default group beside it.
for name, group_rank in [("alone", rank), ("beside the default group", size - 1 - rank)]:
    group = stateless_group(store, name, group_rank, size)
    results[name] = use(group)
    group.shutdown()
    _unregister_process_group(group.group_name)
    if not dist.is_initialized():
        dist.init_process_group("gloo", store=store, rank=rank, world_size=size)
results["default group"] = use(dist.group.WORLD)
toy.report(rank, **results)
dist.destroy_process_group()
