"""Times adjx.jax beside mpi4jax 0.9, inside a jitted scan. Start it on 2 ranks."""

import time
from collections.abc import Callable
from typing import Any

import adjx.jax as adjx
import jax
import jax.numpy as jnp
import mpi4jax
import numpy as np
from mpi4py import MPI

Step = Callable[[Any], Any]
WORLD = MPI.COMM_WORLD
OTHER = 1 - WORLD.rank
TURNS = 21


def gradient_of(step: Step, steps: int) -> Any:
    def loss(x: Any) -> Any:
        return jnp.sum(jax.lax.scan(lambda u, _: (step(u), None), x, length=steps)[0] ** 2)

    return jax.jit(jax.value_and_grad(loss))


def seconds(function: Any, x: Any) -> float:
    WORLD.Barrier()
    start = time.perf_counter()
    jax.block_until_ready(function(x))
    return float(WORLD.allreduce(time.perf_counter() - start, MPI.MAX))


def compare(name: str, shape: tuple[int, ...], ours: Step, theirs: Step) -> None:
    x = jnp.asarray(np.random.default_rng(WORLD.rank).random(shape))
    steps = min(1000, (1 << 22) // x.size)
    functions = [gradient_of(step, steps) for step in (ours, theirs)]
    for got, wanted in zip(*(function(x) for function in functions)):
        np.testing.assert_allclose(got, wanted, rtol=1e-12)
    # Other guests only ever slow a core, so the least times are compared.
    turns = [[seconds(function, x) / steps for function in functions] for _ in range(TURNS)]
    mine, other = (1e6 * min(each) for each in zip(*turns))
    if WORLD.rank == 0:
        print(f"{name:24} {mine / other:.2f} = {mine:.1f} / {other:.1f} us")


def four_sendrecvs(u: Any) -> Any:
    """The periodic halo of a grid of 2 by 1 ranks."""
    def swap(edge: Any, rank: int) -> Any:
        return mpi4jax.sendrecv(edge, edge, rank, rank)

    top, bottom = swap(u[-2, 1:-1], OTHER), swap(u[1, 1:-1], OTHER)
    left, right = swap(u[1:-1, -2], WORLD.rank), swap(u[1:-1, 1], WORLD.rank)
    return u.at[0, 1:-1].set(top).at[-1, 1:-1].set(bottom).at[1:-1, 0].set(left).at[1:-1, -1].set(
        right)


def compare_halos(side: int) -> None:
    halo = adjx.CartesianHalo((side, side), ranks=(2, 1), periodic=True)
    compare(f"halo, {side} by {side}", halo.shape, lambda u: adjx.exchange(halo, u), four_sendrecvs)


def main() -> None:
    jax.config.update("jax_enable_x64", True)
    for count in 1, 1 << 10, 1 << 17:
        compare(f"sendrecv, {8 * count} B", (count,), lambda u: adjx.sendrecv(u, u, OTHER, OTHER),
                lambda u: mpi4jax.sendrecv(u, u, OTHER, OTHER))
        compare(f"allreduce, {8 * count} B", (count,), lambda u: adjx.allreduce_replicated(u) / 2,
                lambda u: mpi4jax.allreduce(u, MPI.SUM) / 2)
    for side in 32, 256:
        compare_halos(side)


main()
