"""Finding or compiling the backend's module, and what a user is told when that fails.

Most cases compile a stand-in for the backend's source, which takes a moment and not a minute.
"""

import os
import signal
import sys
import time
from datetime import timedelta
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
import torch.utils.cpp_extension  # every forked rank would import it anew

import plait
import plait_torch_entry
from plait.torch import _compiler, _loader, prebuild
from plait.torch._load_barrier import load_on_all_ranks
from ranks import FORK, in_forked_child, run_command, run_ranks, run_script

STAND_IN = """
#include <Python.h>
#include <plait/plait.h>

PyMODINIT_FUNC PyInit__native() {
  static PyModuleDef definition;
  definition.m_base = PyModuleDef_HEAD_INIT;
  definition.m_name = "_native";
  PyObject *module = PyModule_Create(&definition);
  PyModule_AddStringConstant(module, "status", plait_status_name(PLAIT_OK));
  PyModule_AddIntConstant(module, "edition", 1);
  return module;
}
"""
ANNOUNCEMENT = "plait: compiling the backend"
load = _loader.load.__wrapped__  # as a new process would


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """The user's folder in an empty cache, for a package whose source is the stand-in."""
    (tmp_path / "native").mkdir()
    (tmp_path / "native/module.cpp").write_text(STAND_IN)
    monkeypatch.setattr(_compiler, "SOURCES", tmp_path / "native")
    monkeypatch.setattr(_loader, "PREBUILT", tmp_path / "prebuilt")
    monkeypatch.setitem(sys.modules, "plait.torch._native", None)  # so that it is put back
    monkeypatch.setenv("PLAIT_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("CXX", raising=False)
    return tmp_path / f"cache/user-{os.geteuid()}"


def write_compiler(folder, commands):
    script = folder / "compiler"
    script.write_text(f"#!/bin/bash\noutput=${{!#}}\n{commands}\n")
    script.chmod(0o755)
    return str(script)


def assert_loads():
    assert load().edition == 1


def kinds_of_files(folder):
    return sorted(path.suffix for path in folder.iterdir())


def test_the_ranks_of_a_host_compile_once_and_say_so_once(cache, tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("CXX", write_compiler(tmp_path, f'echo >>{tmp_path}/runs; c++ "$@"'))
    run_ranks(4, lambda *_: assert_loads())
    assert (tmp_path / "runs").read_text() == "\n"
    output = capfd.readouterr()
    assert output.out == ""
    assert output.err.startswith(ANNOUNCEMENT)
    assert output.err.count("\n") == 1

    monkeypatch.setenv("CXX", "no-such-compiler")
    assert_loads()
    assert capfd.readouterr() == ("", "")


def test_only_the_user_can_write_the_cache_whatever_the_umask(cache):
    def compile_with_open_umask():
        os.umask(0)
        assert_loads()

    in_forked_child(compile_with_open_umask)
    assert cache.stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize(
    ("variables", "folder"),
    [
        ({"PLAIT_CACHE_DIR": " ~/a cache\r\n", "XDG_CACHE_HOME": "/nowhere"}, "a cache"),
        ({"PLAIT_CACHE_DIR": "", "XDG_CACHE_HOME": "relative"}, "relative/plait"),
        ({"PLAIT_CACHE_DIR": " ", "XDG_CACHE_HOME": ""}, ".cache/plait"),
    ],
)
def test_the_place_of_the_cache(cache, tmp_path, monkeypatch, variables, folder):
    monkeypatch.chdir(tmp_path)
    for name, value in {**variables, "HOME": str(tmp_path)}.items():
        monkeypatch.setenv(name, value)
    assert Path(load().__file__).parent == tmp_path / folder / cache.name


def test_another_source_or_another_pytorch_is_compiled_anew(cache, monkeypatch):
    first = load()
    (_compiler.SOURCES / "module.cpp").write_text(STAND_IN.replace('"edition", 1', '"edition", 2'))
    second = load()
    monkeypatch.setattr(torch, "__version__", "2.100.0.dev20300101+cpu")
    assert (first.edition, second.edition) == (1, 2)
    assert len({first.__file__, second.__file__, load().__file__}) == 3


def test_a_ready_built_module_needs_no_compiler_and_no_cache(cache, monkeypatch, capfd):
    monkeypatch.setattr(sys, "argv", ["prebuild"])
    prebuild.main()
    built = Path(capfd.readouterr().out.strip())
    assert built.parent == _loader.PREBUILT

    with monkeypatch.context() as without:
        without.setenv("CXX", "no-such-compiler")
        assert Path(load().__file__) == built
    assert not cache.parent.exists()
    assert capfd.readouterr() == ("", "")

    monkeypatch.setattr(torch, "__version__", "2.100.0")
    assert Path(load().__file__).parent == cache


@pytest.mark.parametrize(
    ("compiler", "message"),
    [
        ("no-such-compiler", r"cannot run the C\+\+ compiler no-such-compiler.*Install one"),
        ("c++ '", "CXX is not a valid command"),
        ("c++ -no-such-option", r"(?s)To choose another, set CXX.*no-such-option"),
        ("true", "true failed"),
    ],
)
def test_a_missing_or_wrong_compiler(cache, monkeypatch, compiler, message):
    monkeypatch.setenv("CXX", compiler)
    with pytest.raises(plait.UnsupportedError, match=message):
        load()
    assert kinds_of_files(cache) == [".lock"]
    monkeypatch.setenv("CXX", " c++ \n")
    assert_loads()


def test_missing_headers_of_python(cache, monkeypatch):
    source = _compiler.SOURCES / "module.cpp"
    source.write_text(STAND_IN.replace("<Python.h>", "<missing/Python.h>"))
    with pytest.raises(plait.UnsupportedError, match=r"Python's headers.*python3-dev"):
        load()


@pytest.mark.parametrize("version", ["2.8.0+cu128", "1.13.1"])
def test_too_old_a_pytorch(cache, monkeypatch, version):
    monkeypatch.setattr(torch, "__version__", version)
    with pytest.raises(plait.UnsupportedError, match=r"needs PyTorch 2\.9 .* Upgrade") as raised:
        load()
    assert version in str(raised.value)


def test_a_cache_that_cannot_be_written(cache):
    cache.parent.touch()  # permissions would not stop root
    with pytest.raises(plait.SystemCallError, match=r"Not a directory.*set PLAIT_CACHE_DIR"):
        load()
    cache.parent.unlink()
    assert_loads()


@pytest.mark.parametrize("what", ["folder", "module"])
def test_what_others_can_write_is_not_loaded(cache, what):
    module = Path(load().__file__)
    path = cache if what == "folder" else module
    path.chmod(0o775)
    with pytest.raises(plait.SystemCallError, match=r"can be written by other users\. Remove it"):
        load()
    path.chmod(0o700)
    assert_loads()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a folder away")
def test_another_users_folder_is_not_used(cache):
    cache.mkdir(mode=0o700, parents=True)
    os.chown(cache, 65534, -1)
    with pytest.raises(plait.SystemCallError, match="belongs to another user"):
        load()
    assert kinds_of_files(cache) == []


def test_a_compiler_that_is_killed(cache, tmp_path, monkeypatch):
    monkeypatch.setenv("CXX", write_compiler(tmp_path, 'echo half >"$output"; kill -KILL $$'))
    with pytest.raises(plait.UnsupportedError, match=r"stopped by a signal \(Killed\).*Try again"):
        load()
    monkeypatch.delenv("CXX")
    assert_loads()


def test_a_rank_that_is_killed_while_it_compiles(cache, tmp_path, monkeypatch):
    """Its compiler lives on, and must hold up nobody."""
    noted = tmp_path / "pid"
    commands = f'echo half >"$output"; echo $$ >{noted}; kill -KILL $PPID; exec sleep 600'
    monkeypatch.setenv("CXX", write_compiler(tmp_path, commands))
    rank = FORK.Process(target=load)
    rank.start()
    rank.join()
    try:
        assert rank.exitcode == -signal.SIGKILL
        assert len(kinds_of_files(cache)) == 2
        monkeypatch.delenv("CXX")
        in_forked_child(assert_loads)
        assert kinds_of_files(cache) == [".lock", ".so"]
    finally:
        os.kill(int(noted.read_text()), signal.SIGKILL)


def test_a_damaged_module(cache):
    cache.mkdir(mode=0o700, parents=True)
    module = cache / _compiler.module_file_name()
    module.touch(0o700)
    with pytest.raises(plait.UnsupportedError, match="compile it again") as raised:
        load()
    assert f"Remove {module}," in str(raised.value)
    module.unlink()
    assert_loads()


def test_a_rank_that_never_comes_is_named():
    store = dist.HashStore()
    start = time.monotonic()
    with pytest.raises(plait.TimeoutError, match=r"ranks 0, 2 of 3 did not join .* 0\.2 s"):
        load_on_all_ranks(store, 1, 3, timedelta(seconds=0.2))
    assert time.monotonic() - start >= 0.2


def test_another_hosts_compiling_counts_against_no_timeout(tmp_path):
    """Rank 1 has an empty cache, and its compiler takes twice the timeout."""
    compiler = write_compiler(tmp_path, f'sleep 6; cp {_loader.load().__file__} "$output"')
    source = f"""
        import os, sys
        from datetime import timedelta
        import torch
        import torch.distributed as dist

        dist.init_process_group("gloo", "file://{tmp_path}/store", rank=int(os.environ["RANK"]),
                                world_size=2)
        if dist.get_rank() == 1:
            import plait.torch._loader
            plait.torch._loader.PREBUILT /= "nothing"
            os.environ.update(PLAIT_CACHE_DIR="{tmp_path}/cache", CXX="{compiler}")
        dist.barrier()
        group = dist.new_group(backend="plait", timeout=timedelta(seconds=3))
        total = torch.ones(1)
        dist.all_reduce(total, group=group)
        assert total.item() == 2
        dist.destroy_process_group()
    """
    result = run_script(tmp_path, source, "env", "GLOO_SOCKET_IFNAME=lo", "plait-run", "-n", 2)
    assert result.stderr.count(ANNOUNCEMENT) == 1


def test_importing_torch_loads_nothing_of_plait_and_yet_the_backend_is_known(tmp_path):
    _loader.load()
    source = """
        import sys
        import torch
        import torch.distributed as dist

        assert [name for name in sys.modules if "plait" in name] == ["plait_torch_entry"]
        assert "plait" not in dist.Backend.default_device_backend_map.values()
        dist.init_process_group("plait", store=dist.HashStore(), rank=0, world_size=1)
        dist.barrier()
        print(dist.get_backend())
    """
    assert run_script(tmp_path, source).stdout == "plait\n"


def test_a_broken_plait_does_not_break_importing_torch(tmp_path):
    (tmp_path / "plait.py").write_text("raise OSError('libuv is missing')")  # hides the package
    assert run_script(tmp_path, "import torch").stderr == ""


def test_a_pytorch_without_distributed_can_be_imported(monkeypatch):
    monkeypatch.delattr(dist, "Backend")
    with pytest.raises(AttributeError):
        plait_torch_entry.register()
    plait_torch_entry.register_on_import()


def test_prebuild_says_why_it_failed(tmp_path):
    words = [sys.executable, "-m", "plait.torch.prebuild", tmp_path]
    result = run_command("env", "CXX=no-such-compiler", *words, check=False)
    assert result.returncode == 1
    assert result.stderr.startswith("plait must compile its backend")
