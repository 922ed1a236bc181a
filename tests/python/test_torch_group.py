"""Process groups: how they start and end, their works and futures, and their failures."""

import gc
import os
import resource
import signal
import sys
import threading
import time
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist

import plait
from ranks import (
    free_port,
    in_forked_child,
    on_launched_ranks,
    on_process_group,
    run_command,
    run_script,
)
from torch_versions import barrier

SHORT = timedelta(seconds=0.3)
MIXED = "cpu:plait,cuda:gloo"  # as with NCCL, which a build for the CPU lacks


def check_sum(group=None):
    x = torch.ones(3)
    dist.all_reduce(x, group=group)
    assert x.tolist() == [dist.get_world_size(group)] * 3


def test_torchrun_needs_no_import_and_leaving_without_destroy_is_quiet(tmp_path):
    source = """
        import atexit, torch, torch.distributed as dist

        @atexit.register
        def older_than_plaits_import():
            dist.barrier(async_op=True).get_future().wait()
            dist.all_reduce(torch.ones(1 << 22), async_op=True).get_future()

        dist.init_process_group("plait")
        x = torch.ones(1)
        dist.all_reduce(x, async_op=True).get_future().then(lambda _: print(x.item())).wait()
        dist.irecv(x).get_future()
    """
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--no-python"]
    address = ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    result = run_script(tmp_path, source, *torchrun, *address)
    assert (result.stdout.count("2.0"), result.stderr) == (2, "")


def test_a_destructor_may_destroy_the_group_while_python_exits(tmp_path):
    source = """
        import os, torch, torch.distributed as dist

        class Trainer:
            def __del__(self, destroy=dist.destroy_process_group, write=os.write):
                self.work = None
                destroy()
                write(1, b"destroyed")

        dist.init_process_group("plait")
        trainer = Trainer()
        trainer.work = dist.all_reduce(torch.ones(3), async_op=True)
        dist.all_reduce(torch.ones(3))
    """
    assert run_script(tmp_path, source, "plait-run", "-n", 2).stdout.count("destroyed") == 2


def test_spawn_with_each_method_one_after_another(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(f"""
import os, torch, torch.distributed as dist

def main(rank):
    os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT="{free_port()}")
    for backend, method in [
        ("{MIXED}", "env://"),
        ("PLAIT", "tcp://127.0.0.1:{free_port()}"),
        ("cpu:plait", "file://{tmp_path}/store"),
    ]:
        dist.init_process_group(backend, method, rank=rank, world_size=2)
        x = torch.ones(1)
        dist.all_reduce(x)
        assert x == 2 and dist.group.WORLD._get_backend(x.device).name() == "plait"
        dist.destroy_process_group()

if __name__ == "__main__":
    torch.multiprocessing.spawn(main, nprocs=2)
""")
    run_command(sys.executable, script)


def check_works(rank, meet):
    x = torch.ones(3)
    if rank == 1:
        meet(2)
        dist.all_reduce(x)
        dist.send(x, 0)
        return
    work = dist.all_reduce(x, async_op=True)
    assert not work.is_completed()
    with pytest.raises(TimeoutError):
        work.wait(timedelta(milliseconds=20))
    called = threading.Event()
    work.get_future().add_done_callback(lambda _: called.set())
    meet(2)
    assert called.wait(30)
    assert work.is_completed()
    assert work.is_success()
    assert work.result()[0].tolist() == work.get_future().value()[0].tolist() == [2, 2, 2]
    assert work.get_future_result().wait() == 0  # WorkResult.SUCCESS
    assert dist.recv(x) == 1


@on_process_group(2)
def test_works_complete_in_the_background(rank, meet):
    check_works(rank, meet)


@on_process_group(2, MIXED)
def test_works_are_the_same_beside_another_backend(rank, meet):
    check_works(rank, meet)
    check_sum(dist.new_group(backend="gloo"))
    check = dist.group.WORLD.split_group([1, 0], group_name="reversed")
    assert check.rank() == (1 - rank if torch.__version__ >= "2.14" else rank)  # older ones sort
    check.barrier().wait()


@pytest.mark.parametrize("devices", ["cpu:plait,cuda:vendor", "cuda:vendor,cpu:plait"])
@on_process_group(2)
def test_another_custom_backend_is_not_dropped(rank, devices):
    """PyTorch keeps one backend of each type in a group, and all custom ones have one type."""
    dist.Backend.register_backend("vendor", dist.ProcessGroupGloo, devices=["cuda"])
    if torch.__version__ < "2.14":
        with pytest.raises(plait.UnsupportedError, match="both plait and vendor"):
            dist.new_group(backend=devices)
        return
    group = dist.new_group(backend=devices)
    names = [group._get_backend(torch.device(device)).name() for device in ("cpu", "cuda")]
    assert names == ["plait", "gloo"]
    check_sum(group)


@on_process_group(2)
def test_a_work_that_was_waited_for_leaves_pytorchs_registry(rank):
    with dist._functional_collectives.allow_inflight_collective_as_graph_input_ctx():
        dist.all_reduce(torch.ones(3))
        dist.all_reduce(torch.ones(3), async_op=True).wait()
        assert torch._C._distributed_c10d._get_work_registry_size() == 0


@on_process_group(2)
def test_a_tensor_may_be_given_other_memory_while_its_call_is_in_flight(rank, meet):
    x = torch.ones(1 << 24)
    if rank == 1:
        meet(2)
    work = dist.all_reduce(x, async_op=True)
    if rank == 0:
        x.data = torch.empty(0)
        meet(2)
    work.wait()
    assert (x == 2).all()


@on_process_group(2)
def test_a_list_is_filled_though_nobody_waits(rank):
    out = [torch.zeros(1), torch.zeros(1)]
    dist.all_gather(out, torch.ones(1), async_op=True)
    deadline = time.monotonic() + 30
    while sum(out) != 2:
        assert time.monotonic() < deadline
        time.sleep(0.001)


@on_process_group(2)
def test_callbacks_may_issue_collectives_and_wait_for_them(rank):
    x = torch.ones(1)

    def descend(depth):
        time.sleep(0.02 * rank)
        future = dist.all_reduce(x, async_op=True).get_future()
        return future.then(lambda _: descend(depth - 1)).wait() if depth else future.wait()

    descend(4)
    assert x == 32


@on_process_group(3)
def test_groups_are_made_and_destroyed_without_a_leak(rank):
    def count():
        return len(os.listdir("/proc/self/fd")), len(os.listdir("/proc/self/task"))

    before, rounds = count(), 20
    for _ in range(rounds):
        group = dist.new_group([0, 2])
        if rank != 1:
            check_sum(group)
        dist.destroy_process_group(group)
    # The default group's own links may still be opening and closing, but not one a round.
    assert count()[0] < before[0] + rounds / 2
    assert count()[1] == before[1]


@on_process_group(2)
def test_destroy_lets_collectives_end_and_refuses_later_ones(rank):
    group, x = dist.new_group(), torch.ones(1 << 20)
    time.sleep(0.1 * rank)
    dist.all_reduce(x, group=group, async_op=True)
    dist.destroy_process_group(group)
    assert (x == 2).all()
    with pytest.raises(plait.ArgumentError, match="closed"):
        group.allreduce([x])


@on_process_group(2)
def test_every_call_on_a_destroyed_group_is_refused(rank):
    group, x = dist.new_group(), torch.ones(2)
    backend, finished = group._get_backend(x.device), group.allreduce([x])
    dist.destroy_process_group(group)
    calls = [
        lambda target: target.broadcast([x]),
        lambda target: target.allgather([[x.clone(), x.clone()]], [x]),
        lambda target: target.alltoall_base(x.clone(), x, [], []),
        lambda target: target.barrier(dist.BarrierOptions()),
        lambda target: target.send([x], 1 - rank, 0),
        lambda target: target.recv([x], 1 - rank, 0),
        lambda target: target.recv_anysource([x], 0),
        lambda target: target.monitored_barrier(SHORT),
    ]
    for target in (group, backend):
        for call in calls:
            with pytest.raises(plait.ArgumentError, match="closed"):
                call(target)
    group.abort()
    group.shutdown()
    del group, backend, target
    gc.collect()
    finished.wait()
    assert finished.get_future().value()[0].tolist() == [2, 2]
    check_sum()


@on_process_group(2)
def test_150_groups_fit_into_the_usual_limit_of_descriptors(rank):
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
    groups = [dist.new_group() for _ in range(150)]
    for group in groups:
        check_sum(group)
        dist.all_reduce(torch.ones(1), group=group, async_op=True).get_future().wait()


@on_launched_ranks(2)
def test_the_default_group_starts_again_at_once_on_its_port(rank):
    for turn in range(25):
        dist.init_process_group("plait", timeout=timedelta(seconds=30))
        x = torch.tensor([turn])
        dist.all_reduce(x)
        assert x == 2 * turn
        time.sleep(0.02 * (turn % 3 == rank))  # sometimes one rank is the later, sometimes none
        dist.destroy_process_group()


@on_launched_ranks(3)
def test_what_a_rank_sent_arrives_though_it_never_destroys_its_group(rank, meet):
    """A process of multiprocessing's ends with `os._exit`, so no destructor runs either."""
    dist.init_process_group("plait", timeout=timedelta(seconds=30))
    dist.barrier()
    x, y = torch.full((10,), rank), torch.full((10,), rank)
    meet(3)
    time.sleep(rank == 2)
    dist.broadcast(x, 1)
    if rank == 0:
        dist.send(y, 2)
    elif rank == 2:
        dist.recv(y, 0)
    assert (x.tolist(), y.tolist()) == ([1] * 10, [rank % 2] * 10)


@on_process_group(4)
def test_a_server_that_receives_from_any_source_serves_all_alike(rank):
    """Each worker asks 40 times, and all its requests are there before the server begins."""
    x = torch.tensor([rank])
    requests = [dist.isend(x, 0) for _ in range(40 if rank else 0)]
    dist.barrier()
    if rank == 0:
        time.sleep(0.2)
        served = [dist.recv(x) for _ in range(120)]
        assert all(served[:60].count(worker) >= 15 for worker in (1, 2, 3)), served
    for request in requests:
        request.wait()


@on_process_group(2)
def test_a_forked_child_is_refused(rank):
    def child():
        with pytest.raises(plait.ArgumentError, match="forked child"):
            dist.barrier()

    in_forked_child(child)
    check_sum()


@pytest.mark.parametrize("where", ["new_group", "set_timeout", "call", "async call"])
@on_process_group(2)
def test_pytorchs_timeouts_apply(rank, meet, where):
    group = dist.new_group(timeout=timedelta(seconds=2) if where == "new_group" else None)
    if where == "set_timeout":
        group.set_timeout(SHORT)
    timeout = SHORT if "call" in where else None
    if rank == 0 and where == "async call":
        with pytest.raises(plait.TimeoutError, match="barrier"):
            barrier(group, timeout, async_op=True).wait()
        group.abort()
    elif rank == 0:
        with pytest.raises(plait.TimeoutError, match="rank 1"):
            barrier(group, timeout)
    meet(2)
    check_sum()


@on_process_group(2)
def test_abort_fails_works_and_futures_on_every_rank(rank, meet):
    work = dist.irecv(torch.ones(1), 1 - rank)
    future = work.get_future()
    meet(2)
    if rank == 0:
        dist.distributed_c10d._abort_process_group()
    with pytest.raises(RuntimeError, match="abort"):
        future.wait()
    with pytest.raises(plait.AbortedError):
        work.wait()
    assert not work.is_success()
    assert isinstance(work.exception(), plait.AbortedError)


@on_process_group(2, exit_codes=[0, -signal.SIGKILL])
def test_a_death_reaches_ddps_backward_pass_with_the_rank(rank, meet):
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 2))
    loss = model(torch.ones(2)).sum()
    meet(2)
    if rank == 1:
        time.sleep(0.2)
        os.kill(os.getpid(), signal.SIGKILL)
    with pytest.raises(RuntimeError, match="rank 1"):
        loss.backward()


@pytest.mark.parametrize(("name_all", "blamed"), [(False, "Rank 2"), (True, "Ranks 2, 3")])
@on_process_group(4)
def test_the_monitored_barrier_names_late_ranks(rank, meet, name_all, blamed):
    dist.monitored_barrier(timeout=timedelta(seconds=30), wait_all_ranks=name_all)
    check_sum()
    if rank < 2:
        words = [f"{blamed} failed to pass monitoredBarrier in 1000 ms", "Rank 1 successfully"]
        with pytest.raises(RuntimeError, match=words[rank]):
            dist.monitored_barrier(timeout=timedelta(seconds=1), wait_all_ranks=name_all)
    meet(4)
