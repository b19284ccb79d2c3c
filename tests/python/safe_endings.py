"""Usage: safe_endings.py jax|torch CASE. Jobs on 2 ranks in which the way that they end matters."""

import math
import sys
import time

from framework import R, adjx, check, gradient, slowly, xp
from mpi4py import MPI


def finalize_during_a_slow_step():
    import jax
    got = jax.jit(lambda x: adjx.sendrecv(slowly(x), x, 1 - R, 1 - R))(xp.ones(()) + R)
    MPI.Finalize()
    check(got, 2 - R)


def an_error_that_nobody_reads():
    import jax
    jax.jit(lambda x: adjx.allreduce(slowly(x) * xp.ones(2 + R)))(xp.ones(()))


def seeds_differ_in_the_last_call():
    gradient(lambda x: adjx.bcast_replicated(x, 0) * (R + 1), 1.0)


def one_backward_of_three_is_skipped():
    w = xp.ones((), requires_grad=True)
    swap = adjx.differentiable(lambda w: adjx.sendrecv(w, w, 1 - R, 1 - R))
    for step in range(3):
        loss = swap(w)
        if (R, step) != (0, 1):
            loss.backward()


def each_waits_for_the_other_in_another_call():
    from tqdm import trange
    for _ in trange(2, file=sys.stdout):
        print(adjx.recv(xp.ones(3), 0) if R else adjx.allreduce(xp.ones(3)))


def one_rank_works_alone():
    halo, x = adjx.CartesianHalo((1,), periodic=True), xp.ones(3)
    adjx.Plan("field u: f64[1]")

    def loss(x):
        long = adjx.sendrecv(xp.tile(x, (5000,)), xp.tile(x, (5000,)), 1 - R, 1 - R)
        return adjx.allreduce_replicated((adjx.exchange(halo, x) + long[:3]).sum())

    for slow in 0, 1:
        time.sleep(1.0 * (R == slow))
        check(gradient(loss, x.tolist()), [1, 4, 1])
    time.sleep(1.0 * R)


def ranks_are_in_different_checkpoint_segments():
    """Each rank lags in one segment, both in the first pass and in its recomputation."""
    def lag(x):
        if sys.argv[1] == "jax":
            return slowly(x[0]) * 0 + x
        time.sleep(0.5)
        return x

    def segment(x, slow):
        x = xp.sin(lag(x) if R == slow else x)
        return 2 * adjx.sendrecv(x, x, 1 - R, 1 - R)

    def loss(x):
        for slow in 0, 1:
            if sys.argv[1] == "jax":
                import jax
                x = jax.checkpoint(segment, static_argnums=1)(x, slow)
            else:
                from torch.utils.checkpoint import checkpoint
                x = checkpoint(segment, x, slow, use_reentrant=False)
        return x.sum()

    check(gradient(loss, [1.0]), [4 * math.cos(1) * math.cos(2 * math.sin(1))])


def both_receive_first():
    from tqdm import trange
    for _ in trange(2, file=sys.stdout):
        x = xp.ones(3)
        got = adjx.recv(x, 1 - R, tag=5)
        adjx.send(x, 1 - R, tag=5)
        print(got)


globals()[sys.argv[2]]()
