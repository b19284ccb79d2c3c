"""Carries the flags of _jax_backward.py into and out of a jit, a checkpoint, a cond or a scan.

JAX transposes those itself, and moves only cotangents across their borders. So the flags travel as
cotangents too. The inner jaxpr gets an extra input, whose cotangent counts for some operands how
often their own was present. It gets an extra output, whose cotangent says the same of some results.
A scan's carry gets such a pair of its own, which is carried from step to step with it.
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
    # Each extra operand, and the operands for which its cotangent has an entry.
    counters: Sequence[tuple[Any, Sequence[Any]]] = ()


def _equation(primitive: Any, operands: Sequence[Any], results: Sequence[Any]) -> Any:
    return core.new_jaxpr_eqn(list(operands), list(results), primitive, {}, {EFFECT},
                              source_info_util.new_source_info())


@weakref_lru_cache
def _add_counters(code: Any, inputs: Places, place: int, outputs: Places, out_place: int) -> Any:
    """The counter of `inputs` becomes the input at `place`, and likewise for `outputs`."""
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
        outvars.insert(out_place, counter)
    wired = jaxpr.replace(invars=invars, outvars=outvars, eqns=eqns,
                          effects={*jaxpr.effects, EFFECT},
                          debug_info=jaxpr.debug_info.with_unknown_names())
    return wired if code is jaxpr else core.ClosedJaxpr(wired, code.consts)


def _codes(eqn: Any) -> Any:
    return eqn.params["branches"] if eqn.primitive is cond_p else [eqn.params["jaxpr"]]


def _surely_present(code: Any, outputs: Sequence[bool]) -> list[bool]:
    """Which inputs reach one of the `outputs` with no call on the way."""
    jaxpr = code.jaxpr if isinstance(code, core.ClosedJaxpr) else code
    reached = {id(atom) for atom, is_present in zip(jaxpr.outvars, outputs) if is_present}
    for eqn in reversed(jaxpr.eqns):
        if not eqn.effects and any(id(variable) in reached for variable in eqn.outvars):
            reached.update(map(id, eqn.invars))
    return [id(variable) in reached for variable in jaxpr.invars]


def _extend(wired: Wired, inputs: Places, place: int, outputs: Places, out_place: int,
            absences: Sequence[Absence], steps: Places = ()) -> Wired:
    """The places count the inner jaxpr's inputs, and `steps` is a scan's axis for its outputs."""
    eqn, cotangents = wired.eqn, list(wired.cotangents)
    parameters, invars, outvars = dict(eqn.params), list(eqn.invars), list(eqn.outvars)
    codes = tuple(_add_counters(code, inputs, place, outputs, out_place) for code in _codes(eqn))
    parameters.update({"branches": codes} if eqn.primitive is cond_p else {"jaxpr": codes[0]})
    added: dict[str, object] = {"in_shardings": UNSPECIFIED, "in_layouts": None,
                                "donated_invars": False, "prevent_cse": False}
    skipped = int(eqn.primitive is cond_p)  # its first operand chooses the branch
    counter, counted = core.Var(_counter(len(inputs))), [invars[skipped + i] for i in inputs]
    invars.insert(skipped + place, counter)
    if outputs:
        added.update(out_shardings=UNSPECIFIED, out_layouts=None)
        outvars.insert(out_place, core.Var(_counter(*steps, len(outputs))))
        cotangents.insert(out_place, jnp.broadcast_to(
            count_present([absences[i] for i in outputs]), (*steps, len(outputs))))
    for name, entry in added.items():
        if isinstance(parameters.get(name), tuple):
            parameters[name] += (entry,)
    return Wired(eqn.replace(invars=invars, outvars=outvars, params=parameters), cotangents,
                 [*wired.counters, (counter, counted)])


def _count_one_more(wired: Wired, name: str) -> Wired:
    parameters = wired.eqn.params
    if name not in parameters:  # only a scan has these numbers
        return wired
    return wired._replace(eqn=wired.eqn.replace(params={**parameters, name: parameters[name] + 1}))


def wire(eqn: Any, asked: Sequence[bool], cotangents: list[Any],
         absences: Sequence[Absence]) -> Wired:
    """The equation with counters for the operands that are `asked` about, and for its results."""
    wired = Wired(eqn, cotangents)
    if eqn.primitive not in (jit_p, remat_p, cond_p, scan_p) or any(
            isinstance(effect, effects.JaxprInputEffect) for effect in eqn.effects):
        return wired
    asked = asked[int(eqn.primitive is cond_p):]
    consts, carries = eqn.params.get("num_consts", len(asked)), eqn.params.get("num_carry", 0)

    # Counters cost time in every step, so whatever is sure to be present gets none.
    present = [absence is False for absence in absences]
    for _ in range(1 + carries):
        sure = list(map(all, zip(*(_surely_present(code, present) for code in _codes(eqn)))))
        present[:carries] = [present[i] or sure[consts + i] for i in range(carries)]
    inputs = tuple(i for i, is_sure in enumerate(sure)
                   if asked[i] and not is_sure and not consts <= i < consts + carries)
    outputs = tuple(i for i in range(carries, len(present))
                    if not present[i] and not isinstance(cotangents[i], ad_util.Zero))
    carried = tuple(i for i in range(carries) if not present[i])

    if inputs or outputs:
        steps = (eqn.params["length"],) if eqn.primitive is scan_p else ()
        wired = _count_one_more(
            _extend(wired, inputs, consts, outputs, len(present), absences, steps), "num_consts")
        consts += 1
    if carried:
        wired = _count_one_more(_extend(wired, tuple(consts + i for i in carried), consts + carries,
                                        carried, carries, absences), "num_carry")
    return wired
