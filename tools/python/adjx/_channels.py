"""The adjx communicators behind one of mpi4py's, from their first use until they are freed."""

import atexit
import os
import sys
from collections.abc import Callable
from typing import cast

from mpi4py import MPI

from . import Error
from ._library import check_message, end_job, library

# Each waits for the calls that a framework runs in the background, and raises their error.
barriers: list[Callable[[], None]] = []


def wait_for_calls() -> None:
    for barrier in barriers:
        barrier()


class Channels:
    """The channels_t of native/native.h. Making one is local, and opening it is collective."""

    def __init__(self, comm: MPI.Comm) -> None:
        self.rank = comm.rank
        self.size = comm.size
        self.number: int = library.adjx_python_add_channels(comm.py2f())
        if self.number == 0:
            raise MemoryError("there is no memory for another communicator")
        self.cleanups: list[Callable[[], None]] = []  # free the halos and plans, in `close`
        self._exchanges = 0
        _unclosed[self.number] = self

    @property
    def private(self) -> int:
        """The handle of the communicator for adjx's own messages, or 0 unless it is open."""
        return int(library.adjx_python_private_comm(self.number))

    @property
    def awaits_opening(self) -> bool:
        return self.number in _unclosed and self.private == 0

    def open(self) -> None:
        """Returns when the calls before this one have run, so that set-up can follow in order."""
        wait_for_calls()
        check_message(library.adjx_python_open_channels(self.number))

    def count_exchange(self) -> int:
        """A number for a new halo or plan, which is the same on all ranks."""
        self._exchanges += 1
        return self._exchanges

    def close(self) -> None:
        if _unclosed.pop(self.number, None) is not None:
            check_message(library.adjx_python_close_channels(self.number))
            for cleanup in self.cleanups:
                cleanup()
            self.cleanups.clear()


def _close(*closing: Channels) -> None:
    """No caller could catch an error from here, so one ends the job."""
    if not closing or os.getpid() != _PROCESS:
        return
    try:
        wait_for_calls()
        for channels in closing:
            channels.close()
        if _WORLD in closing:
            check_message(library.adjx_python_finish_sends())
    except RuntimeError as error:
        print(f"adjx: {error}", file=sys.stderr)
        end_job()


def _close_all() -> None:
    _close(*_unclosed.values())


_PROCESS = os.getpid()  # a forked child shares MPI's state, and must leave it alone
_unclosed: dict[int, Channels] = {}
_WORLD = Channels(MPI.COMM_WORLD)
_WORLD.open()
_KEY = MPI.Comm.Create_keyval(delete_fn=lambda comm, key, channels: _close(channels))
# MPI_Finalize first deletes the attributes of COMM_SELF, the newest first. So this one goes before
# the one that ends the C library. Where mpi4py finalizes at exit, Python has ended by then.
MPI.COMM_SELF.Set_attr(MPI.Comm.Create_keyval(delete_fn=lambda *_: _close_all()), True)
atexit.register(_close_all)


def channels_of(comm: MPI.Comm | None, is_collective: bool = True) -> Channels:
    """It never communicates, because a framework may only be tracing the call."""
    if comm is None:
        return _WORLD
    if not isinstance(comm, MPI.Comm) or comm == MPI.COMM_NULL or comm.Is_inter():
        raise TypeError(f"comm is {comm!r}; pass an intracommunicator of mpi4py, or None")
    if comm == MPI.COMM_WORLD:
        return _WORLD
    if comm.Get_attr(_KEY) is None:
        if not is_collective and comm.size > 1:
            raise Error("this communicator is new to adjx; call adopt(comm) on all its ranks")
        comm.Set_attr(_KEY, Channels(comm))
    return cast(Channels, comm.Get_attr(_KEY))
