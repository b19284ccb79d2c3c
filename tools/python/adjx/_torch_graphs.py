"""Finds an adjoint whose message has lost its graph, so that nobody will ever take it.

A rank that only sends never waits, so nothing else would show that it leaves out `backward`. But
dropping a graph is no mistake in itself: both ends do so in a validation step. So the sender tells
the receiver, ahead of its next message to it, and it is an error if the receiver reverses that
message too, whether earlier or later. Adjoints that this misses are found when the job ends.
"""

import ctypes
from collections import OrderedDict, defaultdict, deque

from mpi4py import MPI

from . import Error
from ._library import TYPES, Handle, check, library
from ._operation import ROUTE_HEAD, TAG_DROPPED, Kind, Operation, Phase

_ANY_SOURCE = -1  # in adjx.h
_MOST_REMEMBERED = 4096
_Notice = ctypes.c_int64 * 3  # the sender's rank, and the message's tag and serial
# Only first derivatives count here. Their messages have this level, and adjoints the next.
_PRIMAL, _ADJOINT = "p", "ptT"

# The tags and serials to tell each (channels, rank) of. The garbage collector appends to these in
# any thread, and even in a forked child, so it must not send them itself.
_untold: defaultdict[tuple[int, int], deque[tuple[int, int]]] = defaultdict(deque)
# For recent messages to this rank: True if it has reversed one, and False if the sender dropped it.
_fates: OrderedDict[tuple[int, ...], bool] = OrderedDict()


class Trail:
    """The route_t of native/native.h, which lives as long as the graph of its call."""

    def __init__(self, operation: Operation) -> None:
        self.words = (ctypes.c_int32 * operation.route_words)()
        self._unreversed: tuple[deque[tuple[int, int]], tuple[int, int]] | None = None
        self._received: tuple[int, int, int] | None = None  # as a notice would name it

    def __del__(self) -> None:
        if self._unreversed is not None:
            queue, message = self._unreversed
            queue.append(message)

    def set_absent(self, field: int, is_absent: bool) -> None:
        self.words[ROUTE_HEAD + 2 * field] = is_absent

    def found_absent(self, field: int) -> bool:
        return bool(self.words[ROUTE_HEAD + 2 * field + 1])

    def before(self, operation: Operation) -> None:
        if not _is_tracked(operation):
            return
        if operation.level == _ADJOINT:
            self._unreversed = None
            if self._received is not None:
                _note_fate(operation, self._received, True)
        elif operation.level == _PRIMAL and operation.phase != Phase.END:
            _tell(operation)

    def after(self, operation: Operation) -> None:
        if not _is_tracked(operation) or operation.level != _PRIMAL:
            return
        if operation.phase == Phase.BEGIN:  # the graph of its end answers for it
            return
        if operation.dest != MPI.PROC_NULL:
            self._unreversed = (_untold[operation.channels.number, operation.dest],
                                (operation.send_tag, self.words[1]))
        if operation.source != MPI.PROC_NULL:
            self._received = operation.source, self.words[0], self.words[2]
            _listen(operation)


def _is_tracked(operation: Operation) -> bool:
    return operation.kind == Kind.MESSAGE and not operation.is_private


def _tell(operation: Operation) -> None:
    queue = _untold.get((operation.channels.number, operation.dest))
    while queue:
        check(library.adjx_send(
            _Notice(operation.channels.rank, *queue.popleft()), None, ctypes.c_size_t(3),
            Handle(TYPES["int64"]), operation.dest, TAG_DROPPED,
            Handle(operation.channels.private)))


def _listen(operation: Operation) -> None:
    """Reads the notices that came ahead of a message."""
    comm, found, message = Handle(operation.channels.private), ctypes.c_int(), Handle()
    while comm.value != 0:
        check(library.adjx_improbe(_ANY_SOURCE, TAG_DROPPED, comm, ctypes.byref(found),
                                   ctypes.byref(message), None))
        if not found.value:
            return
        notice = _Notice()
        check(library.adjx_mrecv(notice, None, ctypes.c_size_t(3), Handle(TYPES["int64"]),
                                 ctypes.byref(message), None))
        _note_fate(operation, tuple(notice), False)


def _note_fate(operation: Operation, message: tuple[int, ...], is_reversed: bool) -> None:
    if _fates.setdefault((operation.channels.number, *message), is_reversed) != is_reversed:
        sender, tag, _ = message
        raise Error(f"rank {MPI.COMM_WORLD.rank}: this rank runs the backward pass of a message "
                    f"from rank {sender} with tag {tag}, but that rank has dropped the message's "
                    "graph without one, so its gradient is lost. Every rank must call backward on "
                    "what its @differentiable function returns, even a stage that has no loss")
    if len(_fates) > _MOST_REMEMBERED:
        _fates.popitem(last=False)
