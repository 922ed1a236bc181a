"""Turning the replacement on, and finding the other processes."""

import shutil
import sys

import pytest
from processes import by_hand, free_port, only_with_all, run, script, succeeded

REPLACE = "import plait; plait.replace_jax_collectives()\n"
START = "import jax; jax.distributed.initialize()\n"
SUM = """
    from meshes import *
    size = jax.device_count()
    assert first(start_on_line(psum)) == size * (size + 1) / 2
    assert calls_of_plait() or not jax.distributed.is_initialized()
    print(f"summed on {size}.", flush=True)
"""
ONLY_LOOPBACK = """
    import os, ipaddress, struct
    from pathlib import Path
    own = {os.path.realpath(path).rpartition("[")[2][:-1] for path in Path("/proc/self/fd").iterdir()}
    hosts = []
    for table in ("tcp", "tcp6"):
        for fields in map(str.split, Path("/proc/net", table).read_text().splitlines()[1:]):
            if fields[3] == "0A" and fields[9] in own:
                words = bytes.fromhex(fields[1].partition(":")[0])
                count = len(words) // 4
                host = ipaddress.ip_address(struct.pack(f"={count}I", *struct.unpack(f">{count}I", words)))
                hosts.append(getattr(host, "ipv4_mapped", None) or host)
    assert bool(hosts) == (jax.process_index() == 0), hosts
    assert all(host.is_loopback for host in hosts), hosts
"""  # noqa: E501


def assert_summed(ended, size):
    assert succeeded(*ended)
    assert sum(each.output.count(f"summed on {size}.") for each in ended) == size


def test_an_unchanged_program_listens_only_on_loopback_and_keeps_its_environment(tmp_path):
    prefers_gloo = """
        import importlib.util, os
        assert importlib.util.find_spec("jax")
        import jax
        jax.config.update("jax_cpu_collectives_implementation", "gloo")
        assert os.environ["MPITRAMPOLINE_LIB"] == "/the/users/library.so"
    """
    path = script(tmp_path, prefers_gloo, START, SUM, ONLY_LOOPBACK, REPLACE)
    command = ["plait-run", "-n", "2", "--replace-jax", sys.executable, path]
    assert_summed([run(*command, MPITRAMPOLINE_LIB="/the/users/library.so")], 2)


@pytest.mark.parametrize("mpi_first", [True, pytest.param(False, marks=only_with_all)])
def test_under_mpirun_beside_a_real_mpi(tmp_path, mpi_first):
    start_mpi = "from mpi4py import MPI\n"
    use_mpi = """
        assert MPI.COMM_WORLD.allgather(jax.process_index()) == [0, 1]
        assert "Open MPI" in MPI.Get_library_version()
    """
    starts = (start_mpi, REPLACE, START) if mpi_first else (REPLACE, START, SUM, start_mpi)
    path = script(tmp_path, *starts, use_mpi, SUM.replace("summed", "again"), use_mpi)
    options = ["--oversubscribe", "--mca", "btl", "self,vader", "-n", "2"]
    ended = run("mpirun.openmpi", *options, sys.executable, path)
    assert succeeded(ended)
    assert ended.output.count("again on 2.") == 2


@only_with_all
@pytest.mark.parametrize(
    "launcher",
    ["mpiexec.hydra -n 3", "prterun --allow-run-as-root --map-by :oversubscribe -n 3", "torchrun"],
)
def test_other_launchers(tmp_path, launcher):
    if not shutil.which(launcher.split()[0]):
        pytest.skip(f"{launcher.split()[0]} is not on PATH")
    if launcher == "torchrun":
        launcher += f" --nproc-per-node 3 --master-port {free_port()} --no-python"
    path = script(tmp_path, START, SUM)
    assert_summed([run(*launcher.split(), sys.executable, path, PLAIT_REPLACE_JAX=1)], 3)


@only_with_all
def test_a_program_that_gives_the_arguments_needs_no_launcher(tmp_path):
    start = """
        import os, jax
        address = "{MASTER_ADDR}:{MASTER_PORT}".format(**os.environ)
        rank, size = int(os.environ.pop("RANK")), int(os.environ.pop("WORLD_SIZE"))
        jax.distributed.initialize(address, size, size - 1 - rank)
    """
    assert_summed(by_hand(3, script(tmp_path, REPLACE, start, SUM, ONLY_LOOPBACK)), 3)


@only_with_all
def test_ranks_on_several_hosts(tmp_path):
    label = "import os; os.environ['PLAIT_HOST'] = str(int(os.environ['RANK']) // 2)\n"
    assert_summed(by_hand(3, script(tmp_path, label, REPLACE, START, SUM)), 3)


@only_with_all
@pytest.mark.parametrize("start", [START, ""])
def test_one_process_without_a_launcher(tmp_path, start):
    ended = run(sys.executable, script(tmp_path, REPLACE, start, SUM), JAX_NUM_CPU_DEVICES=2)
    assert succeeded(ended)
    assert "summed on 2." in ended.output


@only_with_all
def test_a_second_job_in_the_same_processes(tmp_path):
    clear = """
        import jax.extend.backend
        jax.distributed.shutdown()
        jax.extend.backend.clear_backends()
    """
    again = SUM.replace("summed", "again")
    assert_summed(by_hand(2, script(tmp_path, REPLACE, START, SUM, clear, START, again)), 2)


@only_with_all
def test_programs_from_the_persistent_cache_and_pmap(tmp_path):
    pmap = """
        assert jax.pmap(psum, "x")(np.ones(1))[0] == 2
    """
    path = script(tmp_path, REPLACE, START, SUM, pmap)
    cache = {
        "JAX_COMPILATION_CACHE_DIR": tmp_path / "cache",
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": 0,
        "JAX_LOG_COMPILES": 1,
    }
    assert_summed(by_hand(2, path, **cache), 2)
    again = by_hand(2, path, **cache)
    assert_summed(again, 2)
    assert "cache hit for 'jit_psum'" in again[0].output


@only_with_all
def test_beside_plait_jax(tmp_path):
    explicit = """
        import plait.jax
        with plait.Communicator() as comm:
            assert plait.jax.allreduce(comm, 1) == 2
    """
    assert_summed(by_hand(2, script(tmp_path, REPLACE, START, explicit, SUM)), 2)


@pytest.mark.parametrize(
    "source",
    [
        "import jax; jax.devices()\n" + REPLACE,
        pytest.param("import jaxlib.xla_client\n" + REPLACE + "import jax", marks=only_with_all),
    ],
    ids=["backend", "jaxlib"],
)
def test_too_late(source):
    ended = run(sys.executable, "-c", source)
    assert ended.status == 1
    assert "it is too late" in ended.output


@pytest.mark.parametrize(("value", "is_on"), [(" On\r\n", True), ("0", False), ("", False)])
def test_the_variable_imports_nothing_of_plait_before_jax(value, is_on):
    source = """import sys
print("plait" in sys.modules, any("plait" in type(each).__module__ for each in sys.meta_path))"""
    assert run(sys.executable, "-c", source, PLAIT_REPLACE_JAX=value).output == f"False {is_on}\n"


def test_a_bad_value_fails_the_import():
    ended = run(sys.executable, "-c", "import jax", PLAIT_REPLACE_JAX="maybe")
    assert "ArgumentError: PLAIT_REPLACE_JAX is 'maybe', but must be one of 1," in ended.output
    assert "JAX:      cannot be imported" in run("plait-info", PLAIT_REPLACE_JAX="maybe").output
