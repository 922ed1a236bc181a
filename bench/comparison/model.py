"""What a case of the comparison consists of."""

from dataclasses import dataclass
from typing import Literal

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30

PLAIT, OPEN_MPI, GLOO = "plait", "Open MPI", "gloo"
GLOO_ALL = "gloo, best of all"
"""Adds the older classes and polling sockets to the functions that PyTorch calls."""
PEERS = (OPEN_MPI, GLOO, GLOO_ALL)
PLAIT_UNDER_MPIRUN = "plait under mpirun"
OTHER_BUILD = "the other build"
"""A second build of plait, given by the path of its libplait.so."""
NO_LIBRARY = "no library"
"""For a series that only copies or rewrites local memory."""
STREAM = "one TCP stream"

Network = Literal["shm", "tcp", "shaped", "delayed"]
Metric = Literal["time", "memory", "start-up"]


@dataclass(frozen=True)
class Series:
    """A row of figures: one library with some flags of the benchmark."""

    label: str
    library: str = PLAIT
    flags: tuple[str, ...] = ()


@dataclass(frozen=True)
class Ratio:
    """`factor` times one series over another, or a series itself, and the targets for it."""

    label: str
    over: str
    under: str | None = PLAIT
    factor: float = 1
    mean_at_least: float | None = None
    at_least: float | None = None
    at_most: float | None = None
    mean_at_least_on_intel: float | None = None
    """Replaces `mean_at_least` on Intel's processors."""


@dataclass(frozen=True)
class Case:
    """Series that are measured together, and the ratios between them."""

    name: str
    title: str
    sizes: tuple[int, ...]
    series: tuple[Series, ...]
    ratios: tuple[Ratio, ...] = ()
    flags: tuple[str, ...] = ()
    ranks: int = 2
    network: Network = "shm"
    metric: Metric = "time"
    sweep: bool = False
    """Its sizes are many, and are searched for cliffs: sudden changes of time with size."""
    max_turns: int | None = None
    """For cases in which one turn takes seconds, and a link's fixed rate decides the times."""

    @property
    def paired(self) -> bool:
        """Whether its series share processes and take turns.

        Memory and start-up are properties of a whole process, and a sweep has only one series.
        """
        return self.metric == "time" and not self.sweep


def size_name(size: int) -> str:
    """As 25 MiB, or in bytes if no larger unit fits."""
    for unit, name in ((GIB, "GiB"), (MIB, "MiB"), (KIB, "KiB")):
        if size and size % unit == 0:
            return f"{size // unit} {name}"
    return f"{size:,} B"
