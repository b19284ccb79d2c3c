"""A backward pass that learns at run time which cotangents are absent.

JAX skips the code behind an unused result, because its cotangent is a symbolic zero. Behind a call
it cannot, since another rank may use what this one sent. If none does, zeros come back, and an
infinite slope before the call, as of a norm at 0, turns them into NaN. So here each cotangent has a
flag that says whether it is absent. A call finds the flag out, the equations before it pass it on,
and a flagged value is set to 0 before it joins others. Only jaxprs with calls take this pass.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax._src import ad_util, core
from jax._src.interpreters import ad, batching, mlir
from jax._src.state.types import AbstractRef
from jax.extend.core import Primitive

from . import _jax_nesting as nesting
from ._jax_primitive import Absence, primitive, transpose
from ._jax_running import EFFECT

_jax_pass = ad.backward_pass3


def _zero_if(is_absent: Any, value: Any) -> Any:
    return jnp.where(is_absent, jnp.zeros_like(value), value)


def _batch_zero_if(operands: Sequence[Any], axes: Sequence[int | None]) -> Any:
    if axes[0] is None:
        return _zero_if_p.bind(*operands), axes[1]
    return jax.vmap(_zero_if, tuple(axes))(*operands), 0


# _zero_if as a primitive, so that the backward pass of a second derivative finds the flag again.
_zero_if_p: Any = Primitive("adjx_zero_if")
_zero_if_p.def_impl(_zero_if)
_zero_if_p.def_abstract_eval(lambda is_absent, value: value)
mlir.register_lowering(_zero_if_p, mlir.lower_fun(_zero_if, multiple_results=False))
ad.defjvp(_zero_if_p, None, lambda tangent, is_absent, _: _zero_if_p.bind(is_absent, tangent))
ad.primitive_transposes[_zero_if_p] = lambda cotangent, is_absent, _: [
    None, None if _is_zero(cotangent) else _zero_if_p.bind(is_absent, cotangent)]
batching.primitive_batchers[_zero_if_p] = _batch_zero_if


class _Cotangent(NamedTuple):
    value: Any
    is_absent: Absence = False
    is_clean: bool = True  # if it is absent, the value is sure to be zeros

    def clean_value(self) -> Any:
        if self.is_clean or self.is_absent is False:
            return self.value
        return _zero_if_p.bind(jnp.asarray(self.is_absent), self.value)


def _both(first: Absence, second: Absence) -> Absence:
    if first is False or second is False:
        return False
    return second if first is True or first is second else first if second is True else (
        first & second)


def _is_zero(value: Any) -> bool:
    return value is None or isinstance(value, ad_util.Zero)


def _alone(eqn: Any, jaxpr: Any) -> Any:
    """A jaxpr of one equation, which takes each of its variables once."""
    variables = dict.fromkeys(atom for atom in eqn.invars if isinstance(atom, core.Var))
    return core.Jaxpr((), list(variables), eqn.outvars, [eqn], eqn.effects,
                      jaxpr.debug_info.with_unknown_names())


class _Pass:
    def __init__(self, jaxpr: Any, transforms_names: bool, inputs: Sequence[Any]) -> None:
        self.jaxpr = jaxpr
        self.transforms_names = transforms_names
        self.known: dict[Any, Any] = {}
        self.outer: dict[Any, Any] = {}  # the caller's accumulator for each linear input
        for variable, given in zip([*jaxpr.constvars, *jaxpr.invars], inputs):
            (self.outer if isinstance(given, ad.GradAccum) else self.known)[variable] = given
        self.sums: dict[Any, _Cotangent] = {}

    def read(self, atom: Any) -> Any:
        return atom.val if isinstance(atom, core.Literal) else self.known[atom]

    def is_linear(self, atom: Any) -> bool:
        return isinstance(atom, core.Var) and atom not in self.known

    def add(self, atom: Any, term: _Cotangent) -> None:
        if not self.is_linear(atom) or _is_zero(term.value):
            return
        if getattr(atom.aval, "size", None) == 0:  # a tie, or an array that is only a model
            term = _Cotangent(term.value, True)
        if atom in self.sums:
            old = self.sums[atom]
            term = _Cotangent(ad.add_tangents(old.clean_value(), term.clean_value()),
                              _both(old.is_absent, term.is_absent))
        self.sums[atom] = term

    def run(self, cotangents: Sequence[Any]) -> None:
        linear = []
        for eqn in self.jaxpr.eqns:
            if any(map(self.is_linear, eqn.invars)):
                linear.append(eqn)
            else:
                alone = _alone(eqn, self.jaxpr)
                results = core.eval_jaxpr(alone, (), *map(self.read, alone.invars))
                self.known.update(zip(eqn.outvars, results))
        for atom, value in zip(self.jaxpr.outvars, cotangents):
            self.add(atom, _Cotangent(value))
        for eqn in reversed(linear):
            self.reverse(eqn, [
                self.sums.pop(variable, _Cotangent(ad_util.Zero(variable.aval.to_ct_aval()), True))
                for variable in eqn.outvars])
        for variable, accumulator in self.outer.items():
            if variable in self.sums:
                accumulator.accum(self.sums[variable].clean_value())

    def reverse(self, eqn: Any, given: Sequence[_Cotangent]) -> None:
        absences = [each.is_absent for each in given]
        if eqn.primitive is _zero_if_p:
            is_absent: Absence = jnp.logical_or(self.read(eqn.invars[0]), absences[0])
            self.add(eqn.invars[1], _Cotangent(given[0].value, is_absent, False))
            return
        if not eqn.effects:
            # The equation is linear, so its operands' cotangents are absent if all of these are.
            is_absent = reduce(_both, absences, True)
            values = [each.value if each.is_absent is is_absent or _is_zero(each.value)
                      else each.clean_value() for each in given]
            for variable, value in self.delegate(eqn, values).items():
                self.add(variable, _Cotangent(value, is_absent, False))
            return
        values = [each.clean_value() for each in given]
        if eqn.primitive is primitive:
            anchor, route = map(self.read, eqn.invars[1:3])
            terms = zip(*transpose(values, absences, anchor, route, eqn.params["operation"]))
            for atom, (value, is_absent) in zip(eqn.invars, terms):
                self.add(atom, _Cotangent(value, is_absent))
        elif eqn.primitive is nesting.entry_p:
            self.add(eqn.invars[0], _Cotangent(nesting.count_present(absences)))
            for atom, each in zip(eqn.invars[1:], given):
                self.add(atom, each)
        elif eqn.primitive is nesting.exit_p:
            for i, atom in enumerate(eqn.invars[1:]):
                self.add(atom, _Cotangent(values[1 + i], values[0][i] == 0))
        elif eqn.primitive is ad.custom_lin_p:
            # Its messages carry no flags, so only its results show whether others had a cotangent.
            is_absent = reduce(_both, absences, True)
            for variable, value in self.delegate(eqn, values).items():
                is_known = is_absent is False or _is_zero(value)
                self.add(variable, _Cotangent(
                    value, False if is_known else _both(is_absent, jnp.all(value == 0))))
        else:
            self.reverse_nested(eqn, values, absences)

    def reverse_nested(self, eqn: Any, values: list[Any], absences: Sequence[Absence]) -> None:
        # Nothing in this jaxpr lies behind its own inputs, so their flags would be of no use.
        asked = [self.is_linear(atom) and atom not in self.outer for atom in eqn.invars]
        wired = nesting.wire(eqn, asked, values, absences)
        found = self.delegate(wired.eqn, wired.cotangents)
        counts = {counter: found.pop(counter) for counter, _ in wired.counters}
        for variable, value in found.items():
            flags = [counts[counter][i] == 0 for counter, counted in wired.counters
                     for i, atom in enumerate(counted) if atom is variable]
            is_counted = 0 < len(flags) == sum(atom is variable for atom in eqn.invars)
            self.add(variable, _Cotangent(value, is_counted and reduce(_both, flags)))

    def delegate(self, eqn: Any, cotangents: Sequence[Any]) -> dict[Any, Any]:
        """Has JAX transpose one equation. Returns its linear operands' cotangents."""
        alone = _alone(eqn, self.jaxpr)
        operands = [self.known[variable] if variable in self.known
                    else self.outer[variable] if isinstance(self.outer.get(variable), ad.NullAccum)
                    else ad.ValAccum(variable.aval.to_ct_aval()) for variable in alone.invars]
        _jax_pass(alone, self.transforms_names, (), operands, cotangents)
        return {variable: operand.freeze() for variable, operand in zip(alone.invars, operands)
                if isinstance(operand, ad.ValAccum)}


def _has_references(jaxpr: Any, inputs: Sequence[Any]) -> bool:
    return (any(isinstance(given, ad.RefAccum) for given in inputs)
            or any(isinstance(each.aval, AbstractRef) for each in [*jaxpr.constvars, *jaxpr.invars])
            or any(eqn.primitive.ref_primitive for eqn in jaxpr.eqns))


def _backward_pass(jaxpr: Any, transform_stack: bool, consts: Sequence[Any],
                   primals_in: Sequence[Any], cotangents_in: Sequence[Any]) -> None:
    inputs = [*consts, *primals_in]
    # The cotangent of a mutable array changes in place, so it has no single flag.
    if EFFECT not in jaxpr.effects or _has_references(jaxpr, inputs):
        _jax_pass(jaxpr, transform_stack, consts, primals_in, cotangents_in)
    else:
        _Pass(jaxpr, transform_stack, inputs).run(cotangents_in)


ad.backward_pass3 = _backward_pass
