"""Lets a call that a checkpoint runs again find its first run.

A message is not sent again. Ranks recompute at different times, as the stages of a pipeline do, so
a second copy could meet a receive that waits for a new message. The checkpoint keeps what it
received instead. A collective or a halo does run again, because its result is often large, and all
ranks make those in one order anyway. It carries the number of its first run, for ranks to compare.
"""

import itertools
import threading
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch.utils import checkpoint

from . import Error
from ._operation import Kind, Operation

Tensors = list[torch.Tensor]


class _FirstRun(NamedTuple):
    operation: Operation
    number: int  # of a collective, among its communicator's first runs under checkpoints
    received: Tensors  # by a message


class _Scope(NamedTuple):
    logs: tuple[list[_FirstRun], ...] = ()  # of the checkpoints that are in their first run
    replay: Iterator[_FirstRun] | None = None  # the rest of the log of one that runs again


class _State(threading.local):
    scope = _Scope()


_state = _State()
_logs: weakref.WeakKeyDictionary[object, list[_FirstRun]] = weakref.WeakKeyDictionary()
_numbers: defaultdict[int, Iterator[int]] = defaultdict(itertools.count)


def _track(hooks: Any, scope_inside: Callable[[Any], _Scope]) -> type:
    """PyTorch enters `hooks` round a run of a checkpoint, and makes them from its frame."""

    def start(self: Any, frame: Any, *others: Any) -> None:
        hooks.__init__(self, frame, *others)
        self.scope = scope_inside(frame)

    def enter(self: Any) -> None:
        hooks.__enter__(self)
        self.outer, _state.scope = _state.scope, self.scope

    def leave(self: Any, *exception: object) -> None:
        _state.scope = self.outer
        hooks.__exit__(self, *exception)

    return type(hooks.__name__, (hooks,),
                {"__init__": start, "__enter__": enter, "__exit__": leave})


setattr(checkpoint, "_checkpoint_hook", _track(
    checkpoint._checkpoint_hook,
    lambda frame: _state.scope._replace(logs=(*_state.scope.logs, _logs.setdefault(frame, [])))))
setattr(checkpoint, "_recomputation_hook", _track(
    checkpoint._recomputation_hook, lambda frame: _Scope(replay=iter(_logs[frame()]))))


def is_recomputing() -> bool:
    return _state.scope.replay is not None


def refuse_reentrant() -> None:
    """That kind of checkpoint makes a new graph, which nothing relates to its first run."""
    if isinstance(torch._C._current_autograd_node(), checkpoint.CheckpointFunction._backward_cls):
        raise Error("a checkpoint with use_reentrant=True is making a call again, which could "
                    "meet a newer one of another rank; give the checkpoint use_reentrant=False")


def _outline(operation: Operation) -> object:
    return operation.kind, operation.channels, operation.results, operation.source, operation.dest


def run(operation: Operation, execute: Callable[[Operation], Tensors]) -> Tensors:
    """The results of the call: from `execute`, unless a checkpoint has kept them."""
    logs, replay = _state.scope
    if not logs and replay is None:
        return execute(operation)
    is_message = operation.kind == Kind.MESSAGE
    first = None if replay is None else next(replay, None)
    if replay is None:
        results = execute(operation)
        # The program may change a result in place, so the log has copies.
        first = (_FirstRun(operation, 0, [y.clone() for y in results]) if is_message
                 else _FirstRun(operation, next(_numbers[operation.channels.number]), []))
    elif first is None or _outline(first.operation) != _outline(operation):
        raise Error("a checkpoint makes other calls in the backward pass than it did at first; "
                    "let its function depend only on its arguments")
    elif is_message:
        results = [y.clone() for y in first.received]
    else:
        results = execute(replace(operation, common=(operation.common, "again", first.number)))
    for log in logs:
        log.append(first)
    return results
