"""How the benchmarks are started: with each library's best settings, and ranks bound alike."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path

from .model import GLOO, GLOO_ALL, OPEN_MPI, OTHER_BUILD, PLAIT, PLAIT_UNDER_MPIRUN, Case, Series
from .network import HOSTS, INTERFACE, Cluster
from .processes import run


@dataclass(frozen=True)
class Launch:
    """A command that lacks only the benchmark's flags."""

    name: str
    command: list[str]
    environment: dict[str, str] = field(default_factory=dict)


def _usable_cores() -> int:
    rows = [line.split(",") for line in run(["lscpu", "--parse=CPU,CORE"]).splitlines()]
    allowed = {str(processor) for processor in os.sched_getaffinity(0)}
    return len({row[1] for row in rows if row[0] in allowed})


def _plait_settings(case: Case) -> dict[str, str]:
    return {"PLAIT_TRANSPORT": "tcp" if case.network == "tcp" else "auto"}


@dataclass(frozen=True)
class Launcher:
    """The programs of one build."""

    build: Path
    openmpi5: Path | None = None
    other_build: Path | None = None
    """The libplait.so to compare this build with."""
    cores: int = field(default_factory=_usable_cores)

    def separate_launches(self, library: str, case: Case) -> list[Launch]:
        """The ways to run one library in processes of its own. The fastest at each size counts."""
        if library == PLAIT:
            command = [str(self.build / "plait-run"), "-n", str(case.ranks)]
            if case.ranks <= self.cores:
                command.append("--bind")
            command.append(str(self.build / "plait-bench"))
            return [Launch(PLAIT, command, _plait_settings(case))]
        if library == PLAIT_UNDER_MPIRUN:
            return [replace(self._mpirun("plait-bench", case, None, None), name=PLAIT)]
        launches = [self._mpirun("openmpi-bench", case, None, None)]
        if self.openmpi5:
            launches.append(self._mpirun("openmpi5-bench", case, None, self.openmpi5))
        return launches

    def paired_launches(
        self, case: Case, cluster: Cluster | None
    ) -> list[tuple[Launch, list[Series]]]:
        """One launch for each version of Open MPI, and the series that take turns in it."""
        launches = [(self._mpirun("paired-bench", case, cluster, None), list(case.series))]
        if self.openmpi5 and any(series.library == OPEN_MPI for series in case.series):
            # The system's gloo can't be loaded beside conda-forge's libraries.
            without_gloo = [each for each in case.series if each.library not in (GLOO, GLOO_ALL)]
            launch = self._mpirun("paired5-bench", case, cluster, self.openmpi5)
            launches.append((launch, without_gloo))
        return launches

    def library_argument(self, library: str) -> str:
        """What paired-bench calls the library."""
        if library == OTHER_BUILD:
            return str(self.other_build)
        # Both builds are then shared libraries, so that neither gains from how it was linked.
        plait = str(self.build / "libplait.so") if self.other_build else "plait"
        return {OPEN_MPI: "mpi", GLOO: "gloo", GLOO_ALL: "gloo-all"}.get(library, plait)

    def _mpirun(
        self, program: str, case: Case, cluster: Cluster | None, version5: Path | None
    ) -> Launch:
        command = [str(version5 / "bin/mpirun") if version5 else "mpirun.openmpi"]
        command += ["-n", str(case.ranks)]
        shared_memory = "sm" if version5 else "vader"
        transports = {"shm": shared_memory, "tcp": "tcp"}.get(case.network, f"{shared_memory},tcp")
        settings = {
            "OMPI_ALLOW_RUN_AS_ROOT": "1",
            "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
            "OMPI_MCA_pml": "ob1",
            "OMPI_MCA_btl": f"self,{transports}",
            "OMPI_MCA_btl_tcp_if_include": INTERFACE if cluster else "lo",
            "GLOO_SOCKET_IFNAME": INTERFACE if cluster else "lo",
            **_plait_settings(case),
        }
        if case.ranks <= self.cores and not cluster:
            command += ["--map-by", f"slot:PE={self.cores // case.ranks}", "--bind-to", "core"]
        else:
            command += ["--oversubscribe", "--bind-to", "none"]
        if case.ranks > self.cores:
            settings["OMPI_MCA_mpi_yield_when_idle"] = "1"
        if cluster:
            hosts = ",".join(f"{address}:{case.ranks // HOSTS}" for address in cluster.addresses)
            command = [*cluster.inside("hub"), *command, "--host", hosts]
            shell = "PRTE_MCA_plm_ssh" if version5 else "OMPI_MCA_plm_rsh"
            settings[f"{shell}_agent"] = str(Path(__file__).resolve().with_name("on-host"))
            settings[f"{shell}_no_tree_spawn"] = "1"
            settings["NAMESPACE_PREFIX"] = cluster.prefix
        name = f"{OPEN_MPI} 5" if version5 else OPEN_MPI
        return Launch(name, [*command, str(self.build / program)], settings)
