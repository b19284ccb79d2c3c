"""Calls inside a while_loop or a cond whose test differs between the members of a vmap's batch.

JAX runs such code for the whole batch, and then discards the results of the members that should
have skipped it. With communication that is right only if every rank discards the same members. So
the code runs under a mask, which ranks compare in each call.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax._src import core
from jax._src.interpreters import batching, mlir
from jax._src.lax.control_flow import conditionals, loops

from ._channels import Channels
from ._jax_primitive import bind, primitive
from ._jax_running import EFFECT
from ._operation import NOTHING, Kind, Operation


def _channels_in(jaxpr: Any) -> set[Channels]:
    found = {eqn.params["operation"].channels for eqn in jaxpr.eqns if eqn.primitive is primitive}
    return found.union(*map(_channels_in, core.subjaxprs(jaxpr)))


def _run_masked(code: Any, is_active: Any, *operands: Any) -> list[Any]:
    def change_masks(sign: int) -> None:
        for channels in sorted(_channels_in(code.jaxpr), key=lambda each: each.number):
            bind(Operation(Kind.MASK, channels, ("bool",), (is_active.shape,), (NOTHING,), op=sign),
                 [is_active])

    change_masks(1)
    results: list[Any] = core.jaxpr_as_fun(code)(*operands)
    change_masks(-1)
    return results


def _lower_while(context: Any, *operands: Any, **parameters: Any) -> Any:
    test, body = parameters["cond_jaxpr"], parameters["body_jaxpr"]
    if not test.out_avals[0].shape or EFFECT not in test.effects | body.effects:
        return loops._while_lowering(context, *operands, **parameters)
    tests, bodies = parameters["cond_nconsts"], parameters["body_nconsts"]

    # JAX's own lowering also forgets to discard anything if the test has an ordered effect.
    def loop(*values: Any) -> Any:
        def step(state: Any) -> Any:
            is_active, old = state
            new = _run_masked(body, is_active, *values[tests:tests + bodies], *old)
            kept = [jnp.where(jnp.expand_dims(is_active, range(is_active.ndim, x.ndim)), x, y)
                    for x, y in zip(new, old)]
            goes_on, = _run_masked(test, is_active, *values[:tests], *kept)
            return is_active & goes_on, kept

        start = list(values[tests + bodies:])
        is_active, = core.jaxpr_as_fun(test)(*values[:tests], *start)
        return jax.lax.while_loop(lambda state: state[0].any(), step, (is_active, start))[1]

    return mlir.lower_fun(loop)(context, *operands)


def _batch_cond(batch: Callable[..., Any], axis_data: Any, operands: Sequence[Any],
                axes: Sequence[int | None], *, branches: Sequence[Any], **parameters: Any) -> Any:
    if axes[0] is None or not any(EFFECT in branch.effects for branch in branches):
        return batch(axis_data, operands, axes, branches=branches, **parameters)

    def masked(number: int) -> Any:
        index = core.mapped_aval(axis_data.size, axes[0], jax.typeof(operands[0]))
        return jax.make_jaxpr(lambda chosen, *xs: _run_masked(
            branches[number], chosen == number, *xs))(index, *branches[number].in_avals)

    return batch(axis_data, [operands[0], *operands], [axes[0], *axes],
                 branches=tuple(map(masked, range(len(branches)))), **parameters)


mlir.register_lowering(loops.while_p, _lower_while)
batching.fancy_primitive_batchers[conditionals.cond_p] = partial(
    _batch_cond, batching.fancy_primitive_batchers[conditionals.cond_p])
