"""How each library's benchmark is started: with its best settings, and ranks bound alike."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from .model import GLOO, GLOO_ALL, OPEN_MPI, PLAIT, PLAIT_UNDER_MPIRUN, Case
from .network import HOSTS, INTERFACE, SUBNET, Cluster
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


@dataclass(frozen=True)
class Launcher:
    """The programs of one build."""

    build: Path
    openmpi5: Path | None = None
    cores: int = field(default_factory=_usable_cores)

    def launches(self, library: str, case: Case, cluster: Cluster | None) -> list[Launch]:
        """The ways to run a library. The fastest at each size counts."""
        bind = case.ranks <= self.cores and not cluster
        if library == PLAIT:
            command = self._plait_run(case, cluster, bind, "plait-bench")
            transport = "tcp" if case.network == "tcp" else "auto"
            return [Launch(PLAIT, command, {"PLAIT_TRANSPORT": transport})]
        if library in (GLOO, GLOO_ALL):
            command = self._plait_run(case, cluster, bind, "gloo-bench")
            settings = {
                "GLOO_SOCKET_IFNAME": INTERFACE if cluster else "lo",
                "GLOO_ALGORITHMS": "all" if library == GLOO_ALL else "current",
            }
            return [Launch(GLOO, command, settings)]
        launches = [self._mpirun(case, cluster, bind, None)]
        if library == PLAIT_UNDER_MPIRUN:
            command = [*launches[0].command[:-1], str(self.build / "plait-bench")]
            return [Launch(PLAIT, command, launches[0].environment)]
        if self.openmpi5:
            launches.append(self._mpirun(case, cluster, bind, self.openmpi5))
        return launches

    def _plait_run(
        self, case: Case, cluster: Cluster | None, bind: bool, program: str
    ) -> list[str]:
        command = [str(self.build / "plait-run"), "-n", str(case.ranks)]
        if bind:
            command.append("--bind")
        if cluster:
            namespace = f"{cluster.prefix}{SUBNET}.$((RANK / {case.ranks // HOSTS} + 1))"
            script = f'MASTER_ADDR={cluster.addresses[0]} exec ip netns exec {namespace} "$@"'
            command += ["sh", "-c", script, "sh"]
        return [*command, str(self.build / program)]

    def _mpirun(
        self, case: Case, cluster: Cluster | None, bind: bool, version5: Path | None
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
        }
        if bind:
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
        name, program = (f"{OPEN_MPI} 5", "openmpi5") if version5 else (OPEN_MPI, "openmpi")
        return Launch(name, [*command, str(self.build / f"{program}-bench")], settings)
