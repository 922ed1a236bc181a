"""PLAIT_REPLACE_GLOO: every way to a gloo group gives plait, and gloo never starts."""

import os
import re
import sys
from datetime import timedelta
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh

import plait
import plait.torch
import plait_replace_gloo
from ranks import free_port, on_launched_ranks, run_command, run_script

LONG = timedelta(seconds=60)
ONE_RANK = "store=dist.HashStore(), rank=0, world_size=1"


def replace_gloo(value="1"):
    """As `import torch` does it. Only for a forked rank."""
    os.environ["PLAIT_REPLACE_GLOO"] = value
    plait.torch.register()


def has_gloo_started():
    return any("gloo" in task.read_text() for task in Path("/proc/self/task").glob("*/comm"))


def check_sum(group):
    x = torch.ones(2)
    group.allreduce([x]).wait()
    assert x.tolist() == [group.size()] * 2


def check_is_plait(group):
    """Of a process group or of a backend."""
    is_group = isinstance(group, dist.ProcessGroup)
    comm = plait.torch.communicator(group) if is_group else group.comm
    calls = comm.counters.calls
    check_sum(group)
    assert comm.counters.calls == calls + 1
    assert not has_gloo_started()


@on_launched_ranks(2)
def test_without_the_variable_gloo_is_gloo(rank):
    plait.torch.register()
    dist.init_process_group("gloo")
    check_sum(dist.group.WORLD)
    assert has_gloo_started()
    with pytest.raises(plait.UnsupportedError, match="not plait"):
        plait.torch.communicator()


@pytest.mark.parametrize("backend", ["gloo", None, "cpu:gloo", "cpu:gloo,cuda:vendor"])
@on_launched_ranks(2)
def test_pytorchs_ways_to_gloo(rank, backend):
    replace_gloo()
    dist.Backend.register_backend("vendor", plait.torch.Backend, devices=["cuda"])
    dist.init_process_group(backend, timeout=LONG)
    mesh = init_device_mesh("cpu", (2, 1))
    by_name = dist.new_group(backend="gloo")
    for group in [dist.group.WORLD, dist.new_group(), by_name, *mesh.get_all_groups()]:
        check_is_plait(group)
        on_cpu = group._get_backend(torch.device("cpu"))
        assert on_cpu.name() == "gloo"
        assert isinstance(on_cpu, dist.ProcessGroupGloo)
    assert dist.get_backend(by_name) == by_name.name() == "gloo"
    dist.monitored_barrier(by_name)
    dist.destroy_process_group()


@on_launched_ranks(2)
def test_a_program_constructs_the_class(rank):
    replace_gloo()
    from torch._C._distributed_c10d import ProcessGroupGloo

    store = dist.TCPStore("127.0.0.1", int(os.environ["MASTER_PORT"]), 2, rank == 0)
    options = ProcessGroupGloo._Options()
    options._timeout, options._threads = timedelta(seconds=45), 4
    options._devices = [ProcessGroupGloo.create_device(hostname="127.0.0.1")]
    ways = [
        lambda store: ProcessGroupGloo(store, rank, 2),
        lambda store: ProcessGroupGloo(store, rank, 2, timeout=LONG),
        lambda store: ProcessGroupGloo(store=store, rank=rank, size=2, options=options),
        lambda store: dist.ProcessGroupGloo(store, rank, 2, options),
    ]
    for number, construct in enumerate(ways):
        backend = construct(dist.PrefixStore(str(number), store))
        check_is_plait(backend)
    assert backend.options._timeout == timedelta(seconds=45)
    backend._set_default_timeout(LONG)
    assert backend.options._timeout == LONG
    backend.barrier().wait()


@on_launched_ranks(2)
def test_detailed_debugging_starts_no_gloo_either(rank):
    replace_gloo()
    dist.set_debug_level(dist.DebugLevel.DETAIL)
    dist.init_process_group("gloo")
    check_is_plait(dist.group.WORLD)
    dist.destroy_process_group()


@on_launched_ranks(1)
def test_gloos_interface_counts_unless_plait_has_its_own(rank):
    def start():
        return dist.ProcessGroupGloo(dist.HashStore(), 0, 1)

    replace_gloo()
    os.environ["GLOO_SOCKET_IFNAME"] = "nothing0"
    with pytest.raises(plait.ArgumentError, match=r"(?s)nothing0.*GLOO_SOCKET_IFNAME"):
        start()
    os.environ["PLAIT_INTERFACE"] = "lo"
    check_is_plait(start())


@on_launched_ranks(1)
def test_what_plait_cannot_stand_in_for_is_refused(rank):
    replace_gloo()

    class Derived(dist.ProcessGroupGloo):
        pass

    with pytest.raises(plait.UnsupportedError, match="subclass"):
        Derived(dist.HashStore(), 0, 1)
    os.environ["GLOO_DEVICE_TRANSPORT"] = "TCP_TLS"
    with pytest.raises(plait.ArgumentError, match="PLAIT_TLS"):
        dist.ProcessGroupGloo(dist.HashStore(), 0, 1)


@on_launched_ranks(1)
def test_the_variables_values(rank):
    for value in ["1", "yes", "true", "On", " 1", "TRUE\r\n", "0", "off", "", " No ", "2", "plait"]:
        plait_replace_gloo.restore()
        replace_gloo(value)
        info = run_command("env", "RANK=0", "WORLD_SIZE=1", "plait-info").stdout
        if value in ("2", "plait"):
            assert f'PLAIT_REPLACE_GLOO is "{value}"' in info
            with pytest.raises(plait.ArgumentError, match=f"PLAIT_REPLACE_GLOO is '{value}'"):
                dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
        else:
            is_on = value not in ("0", "off", "", " No ")
            assert hasattr(dist.ProcessGroupGloo(dist.HashStore(), 0, 1), "comm") == is_on
            assert ("plait in place of gloo" in info) == is_on


@on_launched_ranks(2)
def test_a_rank_without_the_variable_is_named(rank):
    if rank == 0:
        replace_gloo()
        with pytest.raises(plait.MismatchError, match=r"rank 1 runs .* gloo.*PLAIT_REPLACE_GLOO"):
            dist.init_process_group("gloo", timeout=timedelta(hours=1))
    else:
        with pytest.raises(RuntimeError):
            dist.init_process_group("gloo", timeout=timedelta(seconds=5))


def test_an_unchanged_program_and_its_child_under_plait_run(tmp_path):
    child = f"import torch.distributed as dist; dist.init_process_group({ONE_RANK})"
    source = f"""
        import subprocess, sys, torch, torch.distributed as dist
        dist.init_process_group()
        x = torch.ones(1)
        dist.all_reduce(x)
        print(x.item())
        if dist.get_rank() == 0:
            subprocess.run([sys.executable, "-c", {child!r}], check=True)
        dist.destroy_process_group()
    """
    launcher = ["env", "PLAIT_LOG=info", "plait-run", "--replace-gloo", "-n", 2]
    result = run_script(tmp_path, source, *launcher)
    assert result.stdout.count("2.0") == 2
    logged = re.findall(r"rank (\d of \d) runs on plait in place of gloo", result.stderr)
    assert sorted(logged) == ["0 of 1", "0 of 2", "1 of 2"]
    assert "no setting" not in result.stderr


def test_a_pytorch_that_plait_cannot_serve_fails_the_first_group(tmp_path):
    source = f"""
        import torch, torch.distributed as dist
        print("imported", flush=True)
        torch.__version__ = type(torch.__version__)("2.8.0")
        dist.init_process_group("gloo", {ONE_RANK})
    """
    result = run_script(tmp_path, source, "env", "PLAIT_REPLACE_GLOO=1", check=False)
    assert (result.returncode, result.stdout) == (1, "imported\n")
    assert "needs PyTorch 2.9 or later" in result.stderr


def test_the_comparison_with_gloo_prints_its_table_even_with_the_variable():
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    address = ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    settings = ["env", "PLAIT_REPLACE_GLOO=1", "PLAIT_LOG=info", "GLOO_SOCKET_IFNAME=lo"]
    result = run_command(*settings, *torchrun, *address, "-m", "plait.torch")
    assert "Every pair of ranks can talk. Rank 0 reaches 1 over shm." in result.stdout
    assert len(re.findall(r"iB +[\d.,]+ [um]s +[\d.,]+ [um]s +[\d.]+\n", result.stdout)) == 20
    assert "in place of gloo" not in result.stderr
