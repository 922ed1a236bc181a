"""Groups that change their members: split, shrink and reconfigure, also after real deaths."""

import os
import signal
import time
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist

import plait
import plait.torch
from ranks import on_launched_ranks, on_process_group
from torch_versions import needs_pytorch

LONG, SHORT = timedelta(seconds=60), timedelta(seconds=0.3)
KILLED = -signal.SIGKILL
needs_shrink = needs_pytorch("2.10", "there is no shrink_group")
needs_reconfigure = needs_pytorch("2.14", "there is no reconfigure")
under_both_names = pytest.mark.parametrize("name", ["plait", "gloo"])


def start(name, **settings):
    if name == "gloo":
        os.environ["PLAIT_REPLACE_GLOO"] = "1"
        plait.torch.register()
    dist.init_process_group(name, timeout=LONG, **settings)


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def check_members(own, members, group=None):
    """`own` is this process's label, and `members` the labels in the order of the ranks."""
    group = group or dist.group.WORLD
    assert (group.rank(), group.size()) == (members.index(own), len(members))
    comm = plait.torch.communicator(group)
    calls = comm.counters.calls
    labels = [torch.zeros(1) for _ in members]
    dist.all_gather(labels, torch.tensor([float(own)]), group)
    assert torch.cat(labels).tolist() == members
    assert comm.counters.calls > calls


def await_loss():
    with pytest.raises(plait.PeerLostError):  # noqa: PT012
        while True:
            dist.all_reduce(torch.ones(1))


def die_after_the_others(rank, victim, meet, size):
    """A death would fail the last call of a rank that is still in it."""
    meet(size)
    if rank == victim:
        die()
    await_loss()


# ---- Splitting ----


@under_both_names
@on_launched_ranks(4, exit_codes=[0, 0, 0, KILLED])
def test_a_split_needs_only_its_members(rank, name, meet):
    start(name)
    world = dist.group.WORLD
    with pytest.raises(plait.ArgumentError, match="no rank 4 in this group of 4"):
        world.split_group([rank, 4])
    members = [rank % 2, rank % 2 + 2]
    half = world.split_group(members)
    check_members(rank, members, half)
    check_members(rank, [rank], half.split_group([half.rank()]))
    die_after_the_others(rank, 3, meet, 4)
    if rank != 1:
        check_members(rank, members, half)
    check_members(rank, [0, 1, 2], world.split_group([0, 1, 2]))
    meet(7)  # rank 0 serves the store


@needs_pytorch("2.15", "dist.split_group needs an accelerator")
@under_both_names
@on_launched_ranks(3)
def test_the_function_split_group(rank, name, meet):
    start(name)
    group = dist.split_group(split_ranks=[[2, 0]])
    if rank == 1:
        assert group == dist.GroupMember.NON_GROUP_MEMBER
    else:
        check_members(rank, [2, 0], group)
    meet(3)


# ---- Shrinking ----


@needs_shrink
@under_both_names
@on_launched_ranks(4, exit_codes=[KILLED, 0, KILLED, 0])
def test_the_default_group_shrinks_after_each_death(rank, name, meet, tmp_path):
    start(name, init_method=f"file://{tmp_path}/store", rank=rank, world_size=4)
    members, arrivals = [0, 1, 2, 3], 0
    for victim, flags in [(0, dist.distributed_c10d.SHRINK_ABORT), (2, 0)]:
        arrivals += len(members)
        die_after_the_others(rank, victim, meet, arrivals)
        lost = plait.torch.communicator().failed_ranks
        assert lost == [members.index(victim)]
        with pytest.raises(plait.ArgumentError, match=rf"lacks the lost ranks \[{lost[0]}\]"):
            dist.shrink_group([members.index(1 if rank == 3 else 3)])
        dist.shrink_group(lost, shrink_flags=flags)
        members.remove(victim)
        assert (dist.get_rank(), dist.get_world_size()) == (members.index(rank), len(members))
        check_members(rank, members)
        check_members(rank, members, dist.new_group())
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1, bias=False))
    model(torch.tensor([float(rank)])).backward()
    assert model.module.weight.grad.item() == 2
    dist.destroy_process_group()


@needs_shrink
@on_process_group(3)
def test_a_shrink_does_not_wait_for_an_excluded_rank_that_is_alive(rank):
    group = dist.new_group(timeout=timedelta(hours=1))
    if rank != 1:
        pending = dist.all_reduce(torch.ones(1), group=group, async_op=True)
        check_members(rank, [0, 2], dist.shrink_group([1], group, shrink_flags=1))
        with pytest.raises(plait.AbortedError):
            pending.wait()
    check_members(rank, [0, 1, 2])


@needs_shrink
@on_process_group(3, exit_codes=[0, KILLED, 0])
def test_a_shrink_does_not_wait_for_a_stopped_rank(rank, meet):
    dist.group.WORLD.set_timeout(timedelta(hours=1))
    pid = plait.torch.communicator().peer(1).pid
    meet(3)
    if rank == 1:
        time.sleep(600)
    os.kill(pid, signal.SIGSTOP)
    try:
        dist.all_reduce(torch.ones(1 << 20), async_op=True)
        dist.isend(torch.ones(1), 1)
        meet(5)
        dist.shrink_group([1], shrink_flags=dist.distributed_c10d.SHRINK_ABORT)
        check_members(rank, [0, 2])
        meet(7)
    finally:
        if rank == 0:
            os.kill(pid, signal.SIGKILL)


@needs_shrink
@on_process_group(3)
def test_ranks_that_exclude_different_ranks_form_no_group(rank):
    """Both would have the rank and the size that the other expects."""
    if rank != 1:
        group = dist.group.WORLD._get_backend(torch.device("cpu"))
        options = dist.ProcessGroupGloo._Options()
        options._timeout = SHORT
        with pytest.raises(plait.TimeoutError):
            group.shrink([1 if rank == 0 else 0], 0, options)
    check_members(rank, [0, 1, 2])


# ---- Reconfiguring ----


def start_unconnected(name, folder, rank, size):
    """Gives a function from the processes' labels to their handles."""
    store = dist.FileStore(f"{folder}/store")
    start(name, store=store, rank=rank, world_size=size, enable_reconfigure=True)
    assert dist._supports_reconfigure()

    def handles(own, members):
        store.set(f"handle of {own}", dist._get_reconfigure_handle())
        return [store.get(f"handle of {each}").decode() for each in members]

    return handles


@needs_reconfigure
@under_both_names
@on_launched_ranks(4, exit_codes=[KILLED, 0, 0, 0])
def test_a_rank_is_lost_and_replaced(rank, name, meet, tmp_path):
    """Process 3 starts late, as a replacement for rank 0."""
    if rank == 3:
        while not (tmp_path / "shrunk").exists():
            time.sleep(0.01)
    handles = start_unconnected(name, tmp_path, rank % 3, 3)

    def reconfigure(uuid, members, kind=list):
        dist._reconfigure(uuid, kind(handles(rank, members))).wait()
        assert (dist.get_rank(), dist.get_world_size()) == (members.index(rank), len(members))
        check_members(rank, members)

    if rank != 3:
        reconfigure(0, [0, 1, 2])
        die_after_the_others(rank, 0, meet, 3)
        reconfigure(1, [2, 1])
        (tmp_path / "shrunk").touch()
    reconfigure(2, [3, 1, 2], set)
    assert dist.group.WORLD._get_sequence_number_for_group() == 1
    dist.monitored_barrier()
    dist.destroy_process_group()


@needs_reconfigure
@on_launched_ranks(2)
def test_reconfiguring_ends_the_old_calls_and_keeps_nothing_of_them(rank, meet, tmp_path):
    handles = start_unconnected("plait", tmp_path, rank, 2)(rank, [0, 1])
    sparse = torch.ones(2).to_sparse()  # its call holds back those behind it
    counts = []
    for uuid in range(6):
        dist._reconfigure(uuid, handles).wait()
        check_members(rank, [0, 1])
        counts.append(len(os.listdir("/proc/self/fd")))
        pending = [dist.irecv(torch.ones(1))]
        if rank == 0:
            pending += [dist.all_reduce(x, async_op=True) for x in (sparse, torch.ones(1))]
        meet(2 * uuid + 2)
        if uuid == 2:
            dist.group.WORLD.abort()
        dist._reconfigure(100 + uuid, handles[::-1]).wait()
        check_members(rank, [1, 0])
        for work in pending:
            with pytest.raises(plait.Error):
                work.wait()
    assert min(counts[3:]) <= max(counts[:3])


@needs_reconfigure
@on_launched_ranks(2)
def test_a_reconfigure_that_fails_changes_nothing(rank, tmp_path):
    handles = start_unconnected("plait", tmp_path, rank, 2)(rank, [0, 1])
    with pytest.raises(plait.ArgumentError, match="reconfigure it before you use it"):
        dist.all_reduce(torch.ones(1))
    with pytest.raises(plait.ArgumentError, match="until it is reconfigured"):
        plait.torch.communicator()
    dist._reconfigure(0, handles, timeout=LONG).wait()
    own, other = handles[rank], handles[1 - rank]
    for wrong, reason in [
        ([], "not among"),
        ([other], "not among"),
        ([own, other, own], "given twice"),
        ([own, "gloo:1:-1:1:"], "not a reconfigure handle"),
        ([own, other + "\n"], "not a reconfigure handle"),
    ]:
        with pytest.raises(plait.ArgumentError, match=reason):
            dist._reconfigure(1, wrong)
    absent = "plait:5:" + "0" * 16
    with pytest.raises(plait.TimeoutError, match="same uuid and handles"):
        dist._reconfigure(1, [absent, own] if rank else [own, absent], timeout=SHORT)
    check_members(rank, [0, 1])


@needs_reconfigure
@on_launched_ranks(2)
def test_the_timeout_of_a_reconfigure_is_not_the_groups(rank, meet, tmp_path):
    handles = start_unconnected("plait", tmp_path, rank, 2)(rank, [0, 1])
    dist.group.WORLD.set_timeout(SHORT)
    dist._reconfigure(0, handles, timeout=timedelta(hours=1)).wait()
    if rank == 0:
        with pytest.raises(plait.TimeoutError):
            dist.barrier()
    meet(2)


@needs_reconfigure
@on_launched_ranks(1)
def test_a_group_that_never_connects_is_destroyed(rank, tmp_path):
    start_unconnected("gloo", tmp_path, 1, 2)
    options = dist.ProcessGroupGloo._Options()
    options.enable_reconfigure = True
    assert dist.ProcessGroupGloo(dist.HashStore(), 0, 2, options).supports_reconfigure
    dist.destroy_process_group()
