"""JAX returns before its programs have run. This module knows which of them may still call adjx.

Each Python thread's calls are chained by a token, which is ready when the last of them is done.
jax.effects_barrier waits only for the token of its own thread.
"""

import contextlib
import threading
from typing import Any

from jax._src import dispatch, effects

from ._channels import Channels, barriers


class _Communication(effects.Effect):
    def __repr__(self) -> str:
        return "adjx"


EFFECT = _Communication()

_last_tokens: dict[threading.Thread, Any] = {}
_unopened: set[Channels] = set()
_set_token = dispatch.RuntimeTokenSet.set_token_result


def note_compiled(channels: Channels) -> None:
    if channels.awaits_opening:
        _unopened.add(channels)


def _note_token(tokens: Any, effect: Any, token: Any) -> None:
    _set_token(tokens, effect, token)
    if effect is not EFFECT:
        return
    thread = threading.current_thread()
    if thread not in _last_tokens:
        _forget_finished_threads()
    _last_tokens[thread] = token
    if _unopened:
        # Opening is a collective on the program's own communicator, so it must be over before the
        # program can make its next one. An error reaches the program through the results.
        with contextlib.suppress(RuntimeError):
            token.block_until_ready()
        _unopened.difference_update([each for each in list(_unopened) if not each.awaits_opening])


def _forget_finished_threads() -> None:
    for thread, token in list(_last_tokens.items()):
        if not thread.is_alive() and token._buf.is_ready():
            with contextlib.suppress(RuntimeError):  # a failure stays, for _wait to raise
                token.block_until_ready()
                _last_tokens.pop(thread, None)


def _wait() -> None:
    for token in list(_last_tokens.values()):
        token.block_until_ready()


setattr(dispatch.RuntimeTokenSet, "set_token_result", _note_token)
barriers.append(_wait)
