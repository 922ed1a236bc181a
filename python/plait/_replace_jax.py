"""The function that puts JAX's own collectives on plait. plait._xla does the work."""

import sys

import plait_replace_jax
from plait.errors import ArgumentError


def replace_jax_collectives() -> None:
    """Call it before `import jax`. XLA's collectives between CPU processes then go through plait.

    If they do already, as under `plait-run --replace-jax`, it does nothing.
    """
    if plait_replace_jax.finder.is_done:
        return
    if "jax" in sys.modules:
        raise ArgumentError(
            "it is too late to replace JAX's collectives, since JAX is already imported. Call "
            "plait.replace_jax_collectives() before `import jax`, or use plait-run --replace-jax"
        )
    plait_replace_jax.watch()
