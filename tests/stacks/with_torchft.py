"""A torchft job of two replicas, each of which is killed once and comes back.

The steps at which they go and return are fixed, so that every run gives the same bits. An argument
names the class of the process group, in place of torchft's for gloo.
"""

import multiprocessing
import os
import pkgutil
import signal
import sys
from datetime import timedelta

import torch
import torch.distributed as dist
import torchft
import toy
from torchft.coordination import LighthouseServer

GROUP = sys.argv[1] if sys.argv[1:] else "torchft.ProcessGroupGloo"
STEPS = 200
ABSENCES = {1: range(30, 60), 0: range(90, 120)}  # replica 0 also serves the quorum's store


def train(replica, lighthouse, start, returns, is_replacement):
    model = toy.model()
    adam = torch.optim.Adam(model.parameters(), lr=0.02)

    def load_state(state):
        model.load_state_dict(state["model"])
        adam.load_state_dict(state["adam"])

    group = pkgutil.resolve_name(GROUP)(timeout=timedelta(minutes=2))
    if is_replacement:
        returns[replica].wait()
    store = dist.TCPStore("localhost", 0, is_master=True)
    manager = torchft.Manager(
        group,
        load_state,
        lambda: {"model": model.state_dict(), "adam": adam.state_dict()},
        min_replica_size=1,
        rank=0,
        world_size=1,
        store_addr="localhost",
        store_port=store.port,
        lighthouse_addr=lighthouse,
        replica_id=str(replica),
    )
    optimizer = torchft.Optimizer(manager, adam)
    if not is_replacement:
        start.wait()

    def loss_on(x, y):
        return torch.nn.functional.mse_loss(model(x), y)

    first_loss = loss_on(*toy.dataset()[:])
    other = 1 - replica
    while manager.current_step() < STEPS:
        optimizer.zero_grad()  # which asks for a quorum
        manager.wait_quorum()
        step = manager.current_step()
        if step == ABSENCES[other].stop:
            returns[other].set()
        if step not in ABSENCES[other] and group.size() < 2:
            continue
        loss_on(*toy.shard(replica)).backward()
        if step == ABSENCES[replica].start:
            os.kill(os.getpid(), signal.SIGKILL)
        # torchft 0.2's DistributedDataParallel would end the process when an allreduce fails.
        for work in [manager.allreduce(parameter.grad) for parameter in model.parameters()]:
            work.wait()
        optimizer.step()  # which does nothing if an allreduce has failed

    last_loss = loss_on(*toy.dataset()[:])
    weights = toy.digest(model.parameters())
    toy.report(replica, weights=weights, losses=[first_loss, last_loss])
    assert last_loss < first_loss / 100
    # A replica adds nothing in the step in which it fetches the weights.
    missed = sum(len(steps) + 1 for steps in ABSENCES.values())
    assert manager.batches_committed() == 2 * STEPS - missed, manager.batches_committed()
    own = torch.nn.utils.parameters_to_vector(model.parameters()).detach()
    first = own.clone()
    group.broadcast_one(first, 0).wait()
    assert torch.equal(own, first)
    manager.shutdown()


if __name__ == "__main__":
    server = LighthouseServer("[::]:0", min_replicas=1, join_timeout_ms=60_000, quorum_tick_ms=10)
    spawn = multiprocessing.get_context("spawn")
    shared = server.address(), spawn.Barrier(2), [spawn.Event(), spawn.Event()]

    def launch(replica, is_replacement):
        process = spawn.Process(target=train, args=(replica, *shared, is_replacement), daemon=True)
        process.start()
        return process

    replicas = [launch(replica, False) for replica in range(2)]
    for replica in ABSENCES:
        replicas[replica].join()
        assert replicas[replica].exitcode == -signal.SIGKILL
        replicas[replica] = launch(replica, True)
    for process in replicas:
        process.join()
        assert process.exitcode == 0
    server.shutdown()
