"""Two of Ray's actors make each call of ray.util.collective."""

import ray
import torch
import toy
from ray.util import collective
from ray.util.collective.types import ReduceOp


@ray.remote
class Member:
    def run(self, rank):
        def mine():
            return torch.randn(5, generator=torch.Generator().manual_seed(rank))

        collective.init_collective_group(2, rank, backend="gloo")
        results = {name: mine() for name in ("sum", "max", "reduce", "broadcast", "part", "sent")}
        results |= {"numpy": mine().numpy(), "gathered": [torch.empty(5), torch.empty(5)]}
        collective.allreduce(results["sum"])
        collective.allreduce(results["max"], op=ReduceOp.MAX)
        collective.allreduce(results["numpy"])
        collective.reduce(results["reduce"], dst_rank=1)
        collective.broadcast(results["broadcast"], src_rank=1)
        collective.allgather(results["gathered"], mine())
        collective.reducescatter(results["part"], [mine(), 2 * mine()])
        if rank == 0:
            collective.send(results["sent"], 1)
            del results["reduce"]  # only the destination has a result
        else:
            collective.recv(results["sent"], 0)
        collective.barrier()
        collective.destroy_collective_group()
        return results


ray.init()
members = [Member.remote() for _ in range(2)]
for rank, results in enumerate(ray.get([m.run.remote(rank) for rank, m in enumerate(members)])):
    toy.report(rank, **results)
