"""The calls that are built from the linear ones: reductions, and those between neighbours."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

from mpi4py import MPI

from ._channels import channels_of
from ._library import is_differentiable
from ._linear import Array, Comm, LinearCalls, Pending, check_counts, check_rank, check_rows
from ._operation import SUM, Kind, Operation, Phase

# Each with its value in adjx.h.
_OPERATORS = [(MPI.SUM, SUM), (MPI.PROD, 2), (MPI.MIN, 3), (MPI.MAX, 4), (MPI.LAND, 7),
              (MPI.LOR, 8), (MPI.LXOR, 9), (MPI.BAND, 10), (MPI.BOR, 11), (MPI.BXOR, 12)]
_, _PROD, _MIN, _MAX = (value for _, value in _OPERATORS[:4])


def _code_of(op: MPI.Op, dtype: str) -> int:
    code = next((value for known, value in _OPERATORS if known == op), None)
    if code is None:
        raise TypeError("op must be MPI.SUM, PROD, MIN, MAX, or a logical or bitwise one; "
                        "for another, use allgather and combine the entries yourself")
    if (dtype == "bool" and code <= _PROD or dtype.startswith("complex") and code > _PROD
            or dtype.startswith("float") and code > _MAX):
        raise TypeError(f"this operator does not take {dtype}; convert the array")
    return code


class Calls(LinearCalls[Array]):
    numpy: Any  # the framework's module with where, stack and full_like

    @abstractmethod
    def _detach(self, x: Array) -> Array:
        """x, with no derivative."""

    def _combine(self, code: int, left: Array, right: Array) -> Array:
        if code == _PROD:
            product: Array = left * right
            return product
        keeps = (left <= right if code == _MIN else left >= right) | (left != left)
        chosen: Array = self.numpy.where(keeps, left, right)
        return chosen

    def _reduce(self, kind: Kind, given: Array, op: MPI.Op, comm: Comm, root: int = 0,
                is_replicated: bool = False) -> Array:
        channels = channels_of(comm)
        x, shape, dtype = self._take(given)
        code, root = _code_of(op, dtype), check_rank(root, "root", channels)
        has_result = kind != Kind.REDUCE or channels.rank == root

        def native(kind: Kind, x: Array, code: int, **options: Any) -> Array:
            result = shape if has_result or kind != Kind.REDUCE else None
            return self._collective(kind, channels, x, result, math.prod(shape),
                                    math.prod(shape), shape, op=code, **options)

        if code == SUM or not is_differentiable(dtype):
            return native(kind, x, code, root=root, is_replicated=is_replicated)
        if code != _PROD and kind in (Kind.REDUCE, Kind.ALLREDUCE):
            # An extremum is the sum of the winner's value. The lowest rank wins a tie.
            value = self._detach(x)
            is_best = (value == native(Kind.ALLREDUCE, value, code)) | (value != value)
            winner = native(Kind.ALLREDUCE,
                            self.numpy.where(is_best, channels.rank, channels.size), _MIN)
            # Adding -0.0 changes no number, not even a zero's sign.
            term = self.numpy.where(winner == channels.rank, x, self.numpy.full_like(x, -0.0))
            result = native(kind, term, SUM, root=root, is_replicated=is_replicated)
            return result if has_result else self.tie(x, result)
        # The framework differentiates the rest, to any order and through zeros.
        terms = self._gather(x, None, root if kind == Kind.REDUCE else None, comm, is_replicated)
        if not has_result:
            return terms
        count = {Kind.SCAN: channels.rank + 1, Kind.EXSCAN: channels.rank}.get(kind, channels.size)
        if count == 0:
            return self.tie(self.numpy.full_like(x, 0), terms)
        result = terms[0]
        for rank in range(1, count):
            result = self._combine(code, result, terms[rank])
        return result

    def allreduce(self, x: Array, op: MPI.Op = MPI.SUM, *, comm: Comm = None) -> Array:
        """The reduction of all ranks' x. The cotangents of all ranks' results add up."""
        return self._reduce(Kind.ALLREDUCE, x, op, comm)

    def allreduce_replicated(self, x: Array, op: MPI.Op = MPI.SUM, *, comm: Comm = None) -> Array:
        """An allreduce whose result has the same, complete cotangent on every rank."""
        return self._reduce(Kind.ALLREDUCE, x, op, comm, is_replicated=True)

    def allreduce_begin(self, x: Array, op: MPI.Op = MPI.SUM, *,
                        comm: Comm = None) -> Pending[Array]:
        """An allreduce that moves until `end`. Of real and complex numbers, only the sum."""
        x, shape, dtype = self._take(x)
        code, count = _code_of(op, dtype), math.prod(shape)
        if code != SUM and is_differentiable(dtype):
            raise TypeError("allreduce_begin only sums real numbers; use allreduce")
        operation = Operation(Kind.ALLREDUCE, channels_of(comm), (dtype,), (shape,), (shape,),
                              count, count, shape, code, phase=Phase.BEGIN)
        return Pending(self._apply(operation, [x])[0][0], None, operation)

    def reduce(self, x: Array, op: MPI.Op, root: int, *, comm: Comm = None) -> Array:
        """On the root, the reduction of all ranks' x. Other ranks get x back."""
        return self._reduce(Kind.REDUCE, x, op, comm, root)

    def scan(self, x: Array, op: MPI.Op = MPI.SUM, *, comm: Comm = None) -> Array:
        """The reduction over the ranks up to and including this one."""
        return self._reduce(Kind.SCAN, x, op, comm)

    def exscan(self, x: Array, op: MPI.Op = MPI.SUM, *, comm: Comm = None) -> Array:
        """The reduction over the ranks before this one. Rank 0 gets zeros."""
        return self._reduce(Kind.EXSCAN, x, op, comm)

    def reduce_scatter(self, x: Array, op: MPI.Op = MPI.SUM, *,
                       counts: Sequence[int] | None = None, comm: Comm = None) -> Array:
        """Rank i gets entry i of the reduction, or with `counts` that many of its rows."""
        channels = channels_of(comm)
        x, shape, dtype = self._take(x)
        code, rank = _code_of(op, dtype), channels.rank
        rows = (1,) * channels.size if counts is None else check_counts(counts, channels)
        row = check_rows(shape, sum(rows))
        if code != SUM and is_differentiable(dtype):
            whole, first = self.allreduce(x, op, comm=comm), sum(rows[:rank])
            part: Array = whole[rank] if counts is None else whole[first:first + rows[rank]]
            return part
        count = math.prod(row)
        if counts is None:
            return self._collective(Kind.REDUCE_SCATTER_BLOCK, channels, x, row, count, count,
                                    row, op=code)
        return self._collective(Kind.REDUCE_SCATTER, channels, x, (rows[rank], *row),
                                tuple(each * count for each in rows), rows[rank] * count,
                                (row, rows), op=code)

    def _neighbor(self, given: Array, comm: MPI.Topocomm, is_alltoall: bool) -> Array:
        if not isinstance(comm, MPI.Topocomm):
            raise TypeError("comm has no topology; pass one from Create_cart or Create_dist_graph")
        self.adopt(comm)
        channels = channels_of(comm)
        x, shape, _ = self._take(given)
        sources, dests = comm.inoutedges
        # On a short periodic axis both neighbours are one rank, so tags tell the directions apart.
        is_grid = isinstance(comm, MPI.Cartcomm)
        like = x
        if is_alltoall:
            check_rows(shape, len(dests))
            like = x.sum(0, dtype=x.dtype)
        for i, dest in enumerate(dests):
            part = x[i] if is_alltoall else x
            self._message(part, part, MPI.PROC_NULL, dest, i * is_grid, 0, channels,
                          is_private=True)
        like = self.tie(self.numpy.full_like(like, 0), x)
        parts = [self._message(like, like, source, MPI.PROC_NULL, 0, (i ^ 1) * is_grid, channels,
                               is_private=True) for i, source in enumerate(sources)]
        stacked: Array = self.numpy.stack(parts) if parts else like[None][:0]
        return stacked

    def neighbor_allgather(self, x: Array, *, comm: MPI.Topocomm) -> Array:
        """Each neighbour's x along a new first axis, in MPI's order; zeros from PROC_NULL."""
        return self._neighbor(x, comm, False)

    def neighbor_alltoall(self, x: Array, *, comm: MPI.Topocomm) -> Array:
        """Sends x[i] to neighbour i, and returns what each sent; zeros from PROC_NULL."""
        return self._neighbor(x, comm, True)
