"""What the jobs of safe_*.py share. The first argument of a job names its framework."""

import sys

import numpy as np
from mpi4py import MPI

IS_JAX = sys.argv[1] == "jax"
if IS_JAX:
    import jax
    import jax.numpy as xp

    import adjx.jax as adjx
else:
    import torch as xp

    import adjx.torch as adjx

WORLD = MPI.COMM_WORLD
R, P = WORLD.rank, WORLD.size
LEFT, RIGHT = (R - 1) % P, (R + 1) % P


def gradient(loss, x):
    if IS_JAX:
        return np.asarray(jax.jit(jax.grad(loss))(xp.asarray(x)))
    leaf = xp.tensor(x, requires_grad=True)
    adjx.differentiable(loss)(leaf).backward()
    return leaf.grad.numpy()


def slowly(x):
    """x, after some tenths of a second of work, which JAX does in the background."""
    work = jax.lax.fori_loop(0, 4000, lambda _, u: xp.sin(u), x * xp.ones(20000))
    return xp.where(work.sum() > 0, x, 0)


def check(got, wanted):
    np.testing.assert_allclose(np.asarray(got), wanted, rtol=1e-5, equal_nan=False)


def run_cases(cases):
    """Those that the command line names, or else all."""
    for case in cases:
        if case.__name__ in sys.argv[2:] or not sys.argv[2:]:
            case()
            print(f"rank {R} passed {case.__name__}\n", end="", flush=True)
