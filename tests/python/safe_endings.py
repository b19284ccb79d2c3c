"""Usage: safe_endings.py jax|torch CASE. Jobs on 2 ranks in which the way that they end matters."""

import sys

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


def both_receive_first():
    from tqdm import trange
    for _ in trange(2, file=sys.stdout):
        x = xp.ones(3)
        got = adjx.recv(x, 1 - R, tag=5)
        adjx.send(x, 1 - R, tag=5)
        print(got)


globals()[sys.argv[2]]()
