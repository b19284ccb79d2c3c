"""The adjx communicators behind one of mpi4py's."""

import ctypes
from typing import cast

from mpi4py import MPI

from . import Error
from ._library import Handle, check, library


def _open(comm: MPI.Comm) -> int:
    handle = Handle()
    check(library.adjx_comm_from_fortran(comm.py2f(), ctypes.byref(handle)))
    return handle.value


class Channels:
    """All are made at once, because a rule that runs on some ranks only must not make one."""

    def __init__(self, comm: MPI.Intracomm) -> None:
        self.rank = comm.rank
        self.size = comm.size
        self.values = _open(comm)
        # A wildcard for values would otherwise take an adjoint from a rank that is ahead.
        self.derivatives = _open(comm)
        self.private = _open(comm)
        backwards = comm.Split(0, self.size - self.rank)
        self.backwards = _open(backwards)  # a scan on it is a scan's transpose
        backwards.Free()
        self._exchanges = 0

    def count_exchange(self) -> int:
        """A number for a new halo or plan, which is the same on all ranks."""
        self._exchanges += 1
        return self._exchanges

    def close(self) -> None:
        for handle in self.values, self.derivatives, self.private, self.backwards:
            library.adjx_comm_free(ctypes.byref(Handle(handle)))


_WORLD = Channels(MPI.COMM_WORLD)
_KEY = MPI.Comm.Create_keyval(delete_fn=lambda comm, key, channels: channels.close())


def channels_of(comm: MPI.Comm | None, is_collective: bool = True) -> Channels:
    if comm is None:
        return _WORLD
    if not isinstance(comm, MPI.Comm) or comm == MPI.COMM_NULL or comm.Is_inter():
        raise TypeError(f"comm is {comm!r}; pass an intracommunicator of mpi4py, or None")
    if comm == MPI.COMM_WORLD:
        return _WORLD
    if comm.Get_attr(_KEY) is None:
        if not is_collective and comm.size > 1:
            raise Error("this communicator is new to adjx; call adopt(comm) on all its ranks")
        comm.Set_attr(_KEY, Channels(MPI.Intracomm(comm)))
    return cast(Channels, comm.Get_attr(_KEY))


def adopt(comm: MPI.Comm) -> None:
    """Prepares a communicator for messages. All its ranks call this, or any collective."""
    channels_of(comm)
