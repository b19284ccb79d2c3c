"""Keeps a custom_vjp whose backward function communicates, even where its result is unused.

Until the backward pass, JAX stands for that function by an equation with no effects. So a rank that
ignores the result would drop the equation, and leave the other ranks waiting.
"""

import weakref
from collections.abc import Sequence
from typing import Any

import jax
from jax._src import effects
from jax._src.interpreters import ad

from ._jax_running import EFFECT

_verdicts: weakref.WeakKeyDictionary[Any, bool] = weakref.WeakKeyDictionary()


def _may_communicate(backward: Any, arguments: Sequence[Any]) -> bool:
    def run(*values: Any) -> None:
        backward.call_wrapped(*values)

    try:
        traced = jax.make_jaxpr(run)(*arguments)
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError):
        return True  # it needs concrete values, so only running it would show
    except Exception:
        return False  # it fails by itself, as one does that only says "not differentiable"
    # Other libraries' messages have ordered effects too.
    return bool(effects.ordered_effects.filter_in(traced.effects))


def _shapes(*operands: Any, num_res: int, bwd: Any, out_avals: Sequence[Any], **_: Any) -> Any:
    if bwd.f_transformed not in _verdicts:
        _verdicts[bwd.f_transformed] = _may_communicate(
            bwd, [*operands[:num_res], *(aval.to_ct_aval() for aval in out_avals)])
    return out_avals, {EFFECT} if _verdicts[bwd.f_transformed] else set()


ad.custom_lin_p.def_effectful_abstract_eval(_shapes)
