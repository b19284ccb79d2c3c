"""Carries the flags of _jax_backward.py into and out of a jit, a checkpoint, a cond or a scan.

JAX transposes those itself, and moves only cotangents across their borders. So the flags travel as
cotangents too. The inner jaxpr gets an extra input, whose cotangent counts for some operands how
often their own was present. It gets an extra output, whose cotangent says the same of some results.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax._src import ad_util, core, effects, source_info_util
from jax._src.ad_checkpoint import remat_p
from jax._src.interpreters import ad
from jax._src.lax.control_flow import cond_p, scan_p
from jax._src.named_sharding import UNSPECIFIED
from jax._src.pjit import jit_p
from jax._src.util import weakref_lru_cache
from jax.extend.core import Primitive

from ._jax_primitive import Absence
from ._jax_running import EFFECT

Places = tuple[int, ...]


def _counter(*shape: int) -> Any:
    return core.ShapedArray(shape, np.float32)


def count_present(absences: Sequence[Absence]) -> Any:
    return 1 - jnp.asarray(absences, np.float32)


# Both return their arrays unchanged. They are only ever transposed, and never run. Their rules
# here serve JAX's own backward pass, which has no flags. The exit takes the entry's counter only so
# that JAX sees it as linear, even where a branch returns constant zeros.
entry_p: Any = Primitive("adjx_entry")  # (counter, *xs) -> xs
exit_p: Any = Primitive("adjx_exit")  # (the entry's counter, *ys) -> (counter, *ys)
entry_p.multiple_results = exit_p.multiple_results = True
entry_p.def_effectful_abstract_eval(lambda counter, *xs: (xs, {EFFECT}))
exit_p.def_effectful_abstract_eval(lambda _, *ys: ([_counter(len(ys)), *ys], {EFFECT}))
ad.primitive_transposes[entry_p] = lambda cts, *_: [count_present([False] * len(cts)), *cts]
ad.primitive_transposes[exit_p] = lambda cts, *_: [None, *cts[1:]]


class Wired(NamedTuple):
    eqn: Any
    cotangents: list[Any]
    counter: Any = None  # the extra operand
    counted: Sequence[Any] = ()  # the operands that its cotangent has an entry for


def _equation(primitive: Any, operands: Sequence[Any], results: Sequence[Any]) -> Any:
    return core.new_jaxpr_eqn(list(operands), list(results), primitive, {}, {EFFECT},
                              source_info_util.new_source_info())


@weakref_lru_cache
def _add_counters(code: Any, inputs: Places, place: int, outputs: Places) -> Any:
    """The counter of `inputs` goes at `place` among the inputs, and that of `outputs` goes last."""
    jaxpr = code.jaxpr if isinstance(code, core.ClosedJaxpr) else code
    invars, outvars, eqns = list(jaxpr.invars), list(jaxpr.outvars), list(jaxpr.eqns)
    entered = core.Var(_counter(len(inputs)))
    if inputs:
        for i in inputs:
            invars[i] = core.Var(invars[i].aval)
        eqns.insert(0, _equation(entry_p, [entered, *(invars[i] for i in inputs)],
                                 [jaxpr.invars[i] for i in inputs]))
    invars.insert(place, entered)
    if outputs:
        counter = core.Var(_counter(len(outputs)))
        for i in outputs:
            outvars[i] = core.Var(outvars[i].aval)
        eqns.append(_equation(exit_p, [entered, *(jaxpr.outvars[i] for i in outputs)],
                              [counter, *(outvars[i] for i in outputs)]))
        outvars.append(counter)
    wired = jaxpr.replace(invars=invars, outvars=outvars, eqns=eqns,
                          effects={*jaxpr.effects, EFFECT},
                          debug_info=jaxpr.debug_info.with_unknown_names())
    return wired if code is jaxpr else core.ClosedJaxpr(wired, code.consts)


def _surely_present(code: Any, outputs: Sequence[bool]) -> list[bool]:
    """Which inputs reach one of the `outputs` with no call on the way."""
    jaxpr = code.jaxpr if isinstance(code, core.ClosedJaxpr) else code
    reached = {id(atom) for atom, is_present in zip(jaxpr.outvars, outputs) if is_present}
    for eqn in reversed(jaxpr.eqns):
        if not eqn.effects and any(id(variable) in reached for variable in eqn.outvars):
            reached.update(map(id, eqn.invars))
    return [id(variable) in reached for variable in jaxpr.invars]


def wire(eqn: Any, asked: Sequence[bool], cotangents: list[Any],
         absences: Sequence[Absence]) -> Wired:
    """The equation with counters for the operands that are `asked` about, and for its results."""
    kind, parameters = eqn.primitive, dict(eqn.params)
    if kind not in (jit_p, remat_p, cond_p, scan_p) or any(
            isinstance(effect, effects.JaxprInputEffect) for effect in eqn.effects):
        return Wired(eqn, cotangents)
    codes = parameters["branches"] if kind is cond_p else [parameters["jaxpr"]]
    skipped = int(kind is cond_p)  # its first operand chooses the branch
    # JAX gives a scan's carry a cotangent in any case, even without calls.
    carries = parameters.get("num_carry", 0)
    place = parameters.get("num_consts", len(eqn.invars) - skipped)
    present = [i < carries or absence is False for i, absence in enumerate(absences)]
    sure = map(all, zip(*(_surely_present(code, present) for code in codes)))
    inputs = tuple(i for i, is_sure in enumerate(sure)
                   if asked[skipped + i] and not is_sure and not place <= i < place + carries)
    outputs = tuple(i for i, cotangent in enumerate(cotangents)
                    if not present[i] and not isinstance(cotangent, ad_util.Zero))
    if not inputs and not outputs:
        return Wired(eqn, cotangents)

    codes = tuple(_add_counters(code, inputs, place, outputs) for code in codes)
    parameters.update({"branches": codes} if kind is cond_p else {"jaxpr": codes[0]})
    added: dict[str, object] = {"in_shardings": UNSPECIFIED, "in_layouts": None,
                                "donated_invars": False, "prevent_cse": False}
    if outputs:
        added.update(out_shardings=UNSPECIFIED, out_layouts=None)
    for name, entry in added.items():
        if isinstance(parameters.get(name), tuple):
            parameters[name] += (entry,)
    invars, outvars, counter = list(eqn.invars), list(eqn.outvars), core.Var(_counter(len(inputs)))
    invars.insert(skipped + place, counter)
    if kind is scan_p:
        parameters["num_consts"] += 1
    if outputs:
        shape = (*([parameters["length"]] if kind is scan_p else []), len(outputs))
        outvars.append(core.Var(_counter(*shape)))
        counts = count_present([absences[i] for i in outputs])
        cotangents = [*cotangents, jnp.broadcast_to(counts, shape)]
    return Wired(eqn.replace(invars=invars, outvars=outvars, params=parameters), cotangents,
                 counter, [eqn.invars[skipped + i] for i in inputs])
