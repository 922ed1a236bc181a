"""Runs other programs, with a deadline."""

import shlex
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager


class ComparisonError(Exception):
    """A failure that ends the comparison. Its message is shown to the user."""


@contextmanager
def running(
    command: Sequence[str], environment: Mapping[str, str] | None = None
) -> Iterator[subprocess.Popen[str]]:
    """A process that ends with the block. It gets SIGTERM first, so a launcher ends its ranks."""
    with subprocess.Popen(
        command,
        env=environment,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    ) as process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(10)
            except subprocess.TimeoutExpired:
                process.kill()


def run(
    command: Sequence[str], environment: Mapping[str, str] | None = None, seconds: float = 600
) -> str:
    """Returns the output of a command that must succeed."""
    with running(command, environment) as process:
        try:
            output, _ = process.communicate(timeout=seconds)
        except subprocess.TimeoutExpired:
            raise ComparisonError(
                f"still running after {seconds} s: {shlex.join(command)}"
            ) from None
    if process.returncode:
        raise ComparisonError(f"status {process.returncode} from {shlex.join(command)}\n{output}")
    return output
