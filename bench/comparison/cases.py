"""The cases, with the targets that plait must meet."""

from dataclasses import replace

from .model import (
    GIB,
    GLOO,
    GLOO_ALL,
    KIB,
    MIB,
    NO_LIBRARY,
    OPEN_MPI,
    OTHER_BUILD,
    PLAIT,
    PLAIT_UNDER_MPIRUN,
    STREAM,
    Case,
    Network,
    Ratio,
    Series,
)

SIZES = (8, KIB, 16 * KIB, 256 * KIB, MIB, 4 * MIB, 25 * MIB, 128 * MIB)
BUCKET = (25 * MIB,)
"""The size of a gradient bucket in PyTorch."""

PLAIT_SERIES = Series(PLAIT)
WITH_MPI = (PLAIT_SERIES, Series(OPEN_MPI, OPEN_MPI))
WITH_BOTH = (*WITH_MPI, Series(GLOO, GLOO), Series(GLOO_ALL, GLOO_ALL))
SHARED = Series(PLAIT, flags=("--shared",))
REWRITE = Series("each core rewrites its tensor", NO_LIBRARY, flags=("-C", "rewrite"))


def _against(peer: str, mean: float | None = None, least: float | None = None) -> Ratio:
    return Ratio(f"speed against {peer}", peer, mean_at_least=mean, at_least=least)


def _dtype(name: str) -> Series:
    return Series(name, flags=("-d", name))


def _collective(name: str, place: str) -> Case:
    words = {"in": "in place", "out": "out of place"}[place]
    return Case(
        name,
        f"{name.replace('_', '-').capitalize()}, {words}, 2 ranks, shared memory",
        SIZES,
        WITH_MPI,
        (_against(OPEN_MPI, 1.3, 0.8),),
        flags=("-C", name, "-p", place),
    )


def _two_ranks(
    operation: str, network: Network, mean: float, least: float, mean_on_intel: float | None = None
) -> Case:
    """Up to 25 MiB. For allreduce these are targets beside those that go up to 128 MiB."""
    words = "Ping-pong" if operation == "pingpong" else operation.capitalize()
    family, limit = operation, ""
    if operation == "allreduce":
        family, limit = "allreduce-25m", ", up to 25 MiB"
    return Case(
        f"{family}-{network}",
        f"{words}, 2 ranks, {'TCP' if network == 'tcp' else 'shared memory'}{limit}",
        SIZES[:-1],
        WITH_MPI,
        (replace(_against(OPEN_MPI, mean, least), mean_at_least_on_intel=mean_on_intel),),
        flags=("-C", operation),
        network=network,
    )


def _oversubscribed(ranks: int) -> Case:
    title = f"Allreduce, {ranks} ranks, shared memory"
    ratios = (_against(OPEN_MPI, 1.5, 0.9),)
    return Case(f"crowded-{ranks}", title, SIZES[:-1], WITH_MPI, ratios, ranks=ranks)


def _many_ranks(collective: str, ranks: int, mean: float, least: float) -> Case:
    return Case(
        f"many-{collective}-{ranks}",
        f"{collective.capitalize()}, {ranks} ranks, shared memory",
        tuple(size for size in SIZES if size <= MIB),
        WITH_MPI,
        (_against(OPEN_MPI, mean, least),),
        flags=("-C", collective),
        ranks=ranks,
    )


def _shaped(collective: str, bus_factor: float) -> Case:
    share = Ratio("share of one TCP stream", STREAM, factor=bus_factor, at_least=0.9)
    return Case(
        f"shaped-{collective}",
        f"{collective.capitalize()}, 4 hosts of 2 ranks, links of 1 Gbit/s",
        BUCKET,
        (*WITH_BOTH, Series(STREAM, STREAM)),
        (share, _against(OPEN_MPI), _against(GLOO), _against(GLOO_ALL)),
        flags=("-C", collective, "-w", "1"),
        ranks=8,
        network="shaped",
        max_turns=3,
    )


def _delayed(name: str, sizes: tuple[int, ...], warm_up: int, max_turns: int | None = None) -> Case:
    return Case(
        f"delayed-{name}",
        f"Allreduce, 4 hosts of 1 rank, links of 64 Mbit/s with 1 ms of delay, {name} tensors",
        sizes,
        (*WITH_MPI, Series(GLOO, GLOO)),
        (_against(OPEN_MPI, least=0.95), _against(GLOO, least=0.95)),
        flags=("-n", "1", "-w", str(warm_up)),
        ranks=4,
        network="delayed",
        max_turns=max_turns,
    )


def _memory(ranks: int, size: int) -> Case:
    return Case(
        f"memory-{ranks}",
        f"Peak resident memory of a rank beyond its tensor, allreduce, {ranks} ranks",
        (size,),
        (PLAIT_SERIES,),
        (Ratio("against the target", PLAIT, None, at_most=32),),
        flags=("-n", "2", "-w", "0"),
        ranks=ranks,
        metric="memory",
    )


def _strided() -> Case:
    """Gaps slow down any code that reads the view, so each view is compared with rewriting it."""
    series, ratios = [Series("allreduce, contiguous")], []
    for gap in (64, 256, 1024):
        gaps, flags = f"gaps of {gap} B", ("--gap", str(gap))
        allreduce = Series(f"allreduce, {gaps}", flags=flags)
        rewrite = replace(REWRITE, label=f"rewriting, {gaps}", flags=(*REWRITE.flags, *flags))
        series += [allreduce, rewrite]
        label = f"{gaps}, time over rewriting"
        ratios.append(Ratio(label, allreduce.label, rewrite.label, at_most=1.3))
    title = "Allreduce of a strided view with rows of 1 KiB, 2 ranks, shared memory"
    return Case("strided", title, BUCKET, tuple(series), tuple(ratios))


def _sweep_sizes() -> tuple[int, ...]:
    """Steps of about 1.5. Every other count is odd."""
    counts = {round(1.5**step) | step % 2 for step in range(48)}
    return tuple(sorted({4 * count for count in counts} | {100 * MIB, GIB}))


_NARROW = {"float16": 1.4, "bfloat16": 1.4, "float8_e4m3fn": 4.0, "float8_e5m2": 4.0}
_WIDE = ("float32", "int8", "int16", "int32", "int64")
_KERNELS = {
    "float16": (2, 0.5),
    "bfloat16": (2, 0.5),
    "float8_e4m3fn": (4, 0.1),
    "float8_e5m2": (4, 0.1),
}

CASES = (
    _two_ranks("pingpong", "shm", 1.5, 0.95),
    _two_ranks("pingpong", "tcp", 1.05, 0.9),
    _two_ranks("exchange", "shm", 1.2, 0.9),
    _two_ranks("exchange", "tcp", 1.05, 0.9),
    _two_ranks("allreduce", "shm", 2.2, 1.0, mean_on_intel=1.6),
    _two_ranks("allreduce", "tcp", 1.3, 0.95),
    Case(
        "allreduce",
        "Allreduce, 2 ranks, shared memory",
        SIZES,
        (*WITH_MPI, REWRITE),
        (_against(OPEN_MPI, 2.0, 1.0),),
    ),
    Case(
        "shared-allreduce",
        "Allreduce, 2 ranks, tensors from plait_alloc",
        SIZES,
        (SHARED, Series(OPEN_MPI, OPEN_MPI)),
        (_against(OPEN_MPI, 3.0, 1.0),),
    ),
    Case(
        "shared-limit",
        "Allreduce beside rewriting the tensor, 2 ranks, tensors from plait_alloc",
        BUCKET,
        (SHARED, REWRITE),
        (Ratio("time over rewriting", PLAIT, REWRITE.label, at_most=1.3),),
    ),
    Case(
        "tcp",
        "Allreduce, 2 ranks, TCP",
        SIZES,
        WITH_BOTH,
        (_against(OPEN_MPI, 1.25, 0.95), _against(GLOO, 3.0, 1.2), _against(GLOO_ALL)),
        network="tcp",
    ),
    # Each in the placement that training uses.
    _collective("broadcast", "in"),
    _collective("reduce", "in"),
    _collective("allgather", "in"),
    _collective("reduce_scatter", "out"),
    _collective("alltoall", "out"),
    *map(_oversubscribed, (3, 4, 8)),
    _many_ranks("allreduce", 16, 2.3, 1.1),
    _many_ranks("allreduce", 48, 2.8, 1.1),
    _many_ranks("allgather", 16, 2.0, 1.0),
    Case(
        "dtypes",
        "Allreduce of narrow floats, 2 ranks, shared memory",
        BUCKET,
        tuple(map(_dtype, ("float32", *_NARROW))),
        tuple(
            Ratio(f"{name}, time over float32's", name, "float32", at_most=most)
            for name, most in _NARROW.items()
        ),
    ),
    _strided(),
    Case(
        "kernels-memory",
        "x += y on one core, from memory",
        (64 * MIB,),
        (Series("memcpy", NO_LIBRARY, flags=("-C", "memcpy")), *map(_dtype, _WIDE)),
        tuple(Ratio(f"{n}, speed against memcpy", "memcpy", n, at_least=0.7) for n in _WIDE),
        flags=("-C", "kernel"),
        ranks=1,
    ),
    Case(
        "kernels-cache",
        "x += y on one core, in cache",
        (256 * KIB,),
        tuple(map(_dtype, ("float32", *_KERNELS))),
        tuple(
            Ratio(f"{n}, elements a second against float32", "float32", n, factor, at_least=least)
            for n, (factor, least) in _KERNELS.items()
        ),
        flags=("-C", "kernel"),
        ranks=1,
    ),
    _memory(4, GIB),
    _memory(64, 64 * MIB),
    Case("sweep", "Allreduce at every size, 2 ranks", _sweep_sizes(), (PLAIT_SERIES,), sweep=True),
    Case(
        "start-up",
        "64 ranks start, allreduce and exit",
        (8,),
        (*WITH_MPI, Series(PLAIT_UNDER_MPIRUN, PLAIT_UNDER_MPIRUN)),
        (
            _against(OPEN_MPI, least=2.0),
            Ratio("the same under mpirun", OPEN_MPI, PLAIT_UNDER_MPIRUN),
        ),
        flags=("-n", "1", "-w", "0"),
        ranks=64,
        metric="start-up",
    ),
    # An allreduce over 4 hosts must send 2 * 3/4 of its bytes over each link.
    _shaped("allreduce", 1.5),
    _shaped("broadcast", 1.0),
    _delayed("short", (8, 256 * KIB), warm_up=1),
    _delayed("long", BUCKET, warm_up=0, max_turns=1),  # a call takes five seconds or more
)


def named(name: str) -> list[Case]:
    """A case by its name, a family by the part before a hyphen, or all."""
    name = name.strip().lower()
    exact = [case for case in CASES if case.name.replace("_", "-") == name.replace("_", "-")]
    return exact or [case for case in CASES if name == "all" or case.name.startswith(f"{name}-")]


def for_processor(case: Case, machine: str) -> Case:
    """The case with the targets that hold on a machine of this description."""
    if "intel" not in machine.lower():
        return case
    ratios = (
        replace(ratio, mean_at_least=ratio.mean_at_least_on_intel or ratio.mean_at_least)
        for ratio in case.ratios
    )
    return replace(case, ratios=tuple(ratios))


def against_other_build(case: Case) -> Case:
    """The case's calls of plait, each beside the same call of another build, with no targets."""
    series, ratios = [], []
    for this in (each for each in case.series if each.library == PLAIT):
        other = Series(f"{this.label}, {OTHER_BUILD}", OTHER_BUILD, this.flags)
        series += [this, other]
        ratios.append(Ratio(f"{this.label}, speed against {OTHER_BUILD}", other.label, this.label))
    return replace(case, series=tuple(series), ratios=tuple(ratios))
