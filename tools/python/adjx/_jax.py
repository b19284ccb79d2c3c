"""One JAX primitive for every Operation.

Its operands are a tie, an anchor, a route and the arrays, and its results a link, a route and the
arrays. Ties, anchors and links are empty, and only carry dependence. The map is linear in the tie
and the arrays. A derivative has its primal's link as the anchor, so that a Hessian differentiates
it on every rank, even where its cotangent is a constant.
"""

import atexit
import math
import sys
from collections.abc import Sequence
from functools import partial
from types import FrameType
from typing import Any

from . import _jax_version  # noqa: F401

import jax
import jax.numpy as jnp
import numpy as np
from jax._src import ad_util, dispatch, effects
from jax._src.interpreters import ad, batching, mlir, partial_eval
from jax.extend.core import Primitive
from mpi4py import MPI

from ._calls import Calls
from ._library import library
from ._linear import Pending
from ._operation import ROUTE_WORDS, Operation, Phase, Route

if MPI.Query_thread() != MPI.THREAD_MULTIPLE:
    raise ImportError("XLA calls MPI from its own threads; leave mpi4py.rc.thread_level as it is")

_EMPTY = np.zeros(0, np.float32)


class _Communication(effects.Effect):
    def __repr__(self) -> str:
        return "adjx"


_EFFECT = _Communication()
for _table in (effects.ordered_effects, effects.lowerable_effects,
               effects.control_flow_allowed_effects, effects.custom_derivatives_allowed_effects,
               effects.remat_allowed_effects):
    _table.add_type(_Communication)

_primitive: Any = Primitive("adjx")
_primitive.multiple_results = True


def _shapes(tie: Any, anchor: Any, route: Any, *xs: Any, operation: Operation) -> Any:
    results = [jax.core.ShapedArray(shape, np.dtype(dtype)) for shape, dtype in operation.results]
    return [jax.core.ShapedArray((0,), np.float32), route.update(weak_type=False), *results], {
        _EFFECT}


def _keep_share(tie: Any, anchor: Any, route: Any, x: Any, *, operation: Operation) -> Any:
    shape, = operation.outputs
    rows = x.reshape(math.prod(operation.inputs[0]), *operation.batch)[operation.share:]
    return tie, route, rows[:math.prod(shape)].reshape(shape + operation.batch)


def _lower(context: Any, tie: Any, anchor: Any, route: Any, *xs: Any, operation: Operation) -> Any:
    if operation.share is not None:  # nothing travels, so XLA can fuse it
        context.set_tokens_out(context.tokens_in)
        return mlir.lower_fun(partial(_keep_share, operation=operation))(
            context.replace(tokens_in=mlir.TokenSet(), tokens_out=None), tie, anchor, route, *xs)
    reads, writes = int(operation.route == Route.READ), int(operation.route == Route.WRITE)
    token = jax.core.abstract_token
    inner = context.replace(
        avals_in=[token, *context.avals_in[3 - reads:]],
        avals_out=[token, *context.avals_out[2 - writes:]], tokens_in=mlir.TokenSet())
    # XLA copies a field only if its old value is still needed.
    aliases = {1 + reads + i: 1 + writes + i for i in range(len(xs))
               if operation.binding and operation.phase == Phase.WHOLE}
    call = jax.ffi.ffi_lowering("adjx", has_side_effect=True, operand_output_aliases=aliases)
    done, *results = call(inner, context.tokens_in.get(_EFFECT), *[route][:reads], *xs,
                          call=operation.words)
    context.set_tokens_out(context.tokens_in.update_tokens(mlir.TokenSet({_EFFECT: done})))
    return [tie, *[route][writes:], *results]


def _refuse_device(context: Any, *operands: Any, operation: Operation) -> Any:
    raise ValueError("adjx moves arrays in host memory only; set JAX_PLATFORMS=cpu, or put the "
                     "computation on jax.devices('cpu')[0]")


def _has_derivative(x: Any) -> bool:
    return bool(jnp.issubdtype(x.dtype, jnp.inexact))


def _instantiate(tangent: Any, like: Any) -> Any:
    is_zero = isinstance(tangent, ad_util.Zero) or not _has_derivative(like)
    return jnp.zeros(like.shape, like.dtype) if is_zero else tangent


def _jvp(primals: Sequence[Any], tangents: Sequence[Any], *, operation: Operation) -> Any:
    results = _primitive.bind(*primals, operation=operation.differentiated("p"))
    ties = [tangent for tangent in tangents[:2] if not isinstance(tangent, ad_util.Zero)]
    derivatives = _primitive.bind(
        jnp.concatenate(ties) if ties else _EMPTY, *results[:2],
        *map(_instantiate, tangents[3:], primals[3:]), operation=operation.differentiated("t"))
    return results, [
        derivative if _has_derivative(result)
        else ad_util.Zero(jax.typeof(result).to_tangent_aval())
        for result, derivative in zip(results, derivatives)]


def _transpose(cotangents: Sequence[Any], *operands: Any, operation: Operation) -> Any:
    # Zeros are sent too, because another rank's cotangent may not be one.
    likes = (jax.ShapeDtypeStruct(shape, dtype) for shape, dtype in operation.results)
    link, _, *results = _primitive.bind(
        _instantiate(cotangents[0], _EMPTY), *operands[1:3],
        *map(_instantiate, cotangents[2:], likes), operation=operation.transposed())
    return [result if ad.is_undefined_primal(operand) else None
            for operand, result in zip(operands, [link, None, None, *results])]


def _batch(operands: Sequence[Any], axes: Sequence[int | None], *, operation: Operation) -> Any:
    size = next(x.shape[axis] for x, axis in zip(operands, axes) if axis is not None)
    xs = [jnp.broadcast_to(x[..., None], (*x.shape, size)) if axis is None
          else jnp.moveaxis(x, axis, -1) for x, axis in zip(operands[3:], axes[3:])]
    link, route, *ys = _primitive.bind(
        operands[0].reshape(0), operands[1].reshape(0),
        operands[2] if axes[2] is None else jnp.take(operands[2], 0, axes[2]),
        *xs, operation=operation.batched(size))
    return [link.reshape(0, size), route, *ys], [1, None, *(y.ndim - 1 for y in ys)]


def _is_hoisting() -> bool:
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_code.co_name != "_scan_known_hoisting":
        frame = frame.f_back
    return frame is not None


def _partial_eval(trace: Any, *tracers: Any, **parameters: Any) -> Any:
    # A differentiated scan moves out what has the same operands in every step, such as a receive.
    if _is_hoisting():
        tracers = tuple(map(trace.instantiate_const, tracers))
    return trace.default_process_primitive(_primitive, tracers, parameters)


def _keep_equation(create: Any, trace: Any, operands: Any, *others: Any, **options: Any) -> Any:
    # JAX drops an equation whose results are unused, with the calls inside it. Its own table of
    # effects to keep does not cover a checkpoint.
    recipe = create(trace, operands, *others, **options)
    if _EFFECT in recipe.effects:
        trace.effect_handles.append(partial_eval.EffectHandle(list(operands), recipe))
    return recipe


_primitive.def_impl(partial(dispatch.apply_primitive, _primitive))
_primitive.def_effectful_abstract_eval(_shapes)
mlir.register_lowering(_primitive, _lower, platform="cpu")
mlir.register_lowering(_primitive, _refuse_device)
ad.primitive_jvps[_primitive] = _jvp
ad.primitive_transposes[_primitive] = _transpose
batching.primitive_batchers[_primitive] = _batch
partial_eval.custom_partial_eval_rules[_primitive] = _partial_eval
partial_eval.new_eqn_recipe = partial(_keep_equation, partial_eval.new_eqn_recipe)
jax.ffi.register_ffi_target("adjx", jax.ffi.pycapsule(library.adjx_python_xla), platform="cpu")
jax.tree_util.register_dataclass(Pending, ["name", "fallback"], ["operation"])
atexit.register(jax.effects_barrier)  # before mpi4py ends MPI


def _link(*others: object) -> Any:
    leaves = filter(_has_derivative, map(jnp.asarray, jax.tree.leaves(others)))
    return jnp.concatenate([_EMPTY, *(x.ravel()[:0].real.astype(np.float32) for x in leaves)])


class JaxCalls(Calls[jax.Array]):
    numpy = jnp

    def _convert(self, x: Any) -> jax.Array:
        return jnp.asarray(x)

    def _detach(self, x: jax.Array) -> jax.Array:
        return jax.lax.stop_gradient(x)

    def _apply(self, operation: Operation, xs: Sequence[jax.Array],
               like: jax.Array | None = None) -> tuple[list[jax.Array], jax.Array]:
        if not operation.is_linear:
            xs, like = list(map(self._detach, xs)), None
        route = np.zeros(ROUTE_WORDS * operation.has_route, np.int32)
        link, _, *ys = _primitive.bind(_EMPTY if like is None else _link(like), _EMPTY, route,
                                       *xs, operation=operation)
        return ys, link

    def tie(self, x: jax.Array, *others: object) -> jax.Array:
        """x, made to depend on `others`, which may be pytrees, with a derivative of 0 by them."""
        x = jnp.asarray(x)
        # Subtracting 0 keeps even a zero's sign.
        return x - _link(others).sum().astype(x.dtype) if _has_derivative(x) else x
