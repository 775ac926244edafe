"""All of a table's relations, and what the rest of the package asks of them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import softmax

from ..._arrays.functions import blocks
from ..._arrays.namespace import to_numpy
from ..cells.source import Source
from ..encoding import Encoding
from .axes import Axes
from .equations import TIGHT, Equation
from .lookups import Lookup, find_lookups
from .search import find_equations
from .solving import System, moments

_MOST_RELATIONS = 32
# The search grows with the square of the columns, and a fit does not.
_MOST_COLUMNS = 2000
_MOST_ROWS, _LEAST_ROWS, _MOST_CELLS = 2**14, 30, 2**20
# Labels need many rows for each to be seen, and a few coefficients do not.
_EQUATION_ROWS = 4096
_NEVER = -100.0


@dataclass(frozen=True, eq=False)
class Relations:
    """Equations and lookups, each of which gives a *child* from its *parents*.

    Methods take and give an encoding's numbers, on the host. With no relation, it is false.
    """

    axes: Axes
    equations: list[Equation] = field(default_factory=list)
    lookups: list[Lookup] = field(default_factory=list)

    @classmethod
    def none(cls, encoding: Encoding) -> "Relations":
        return cls(Axes(encoding))

    @classmethod
    def find(cls, encoding: Encoding, source: Source, weights: np.ndarray) -> "Relations":
        """Search a sample of the rows. The result depends on no seed."""
        axes = Axes(encoding)
        if sparse.issparse(source.matrix) or source.shape[1] > _MOST_COLUMNS:
            return cls(axes)
        has_labels = any(len(axis.numbers) > 2 for axis in axes.labels.values())
        if not (axes.amounts or has_labels):
            return cls(axes)
        most = min(_MOST_ROWS if axes.labels else _EQUATION_ROWS, _MOST_CELLS // source.shape[1])
        rows = _sample(weights, most)
        if len(rows) < _LEAST_ROWS:
            return cls(axes)
        table = axes.read(to_numpy(encoding.read(source.take(rows))), axes.amounts | axes.labels)
        with np.errstate(all="ignore"):  # numbers whose squares overflow are in no relation
            lookups = find_lookups(axes, table, _MOST_RELATIONS)
            children = {lookup.child for lookup in lookups}
            equations = find_equations(axes, table[:_EQUATION_ROWS], children, _MOST_RELATIONS)
        return cls(axes, equations, lookups)

    @classmethod
    def from_plain(cls, encoding: Encoding, plain: dict[str, Any]) -> "Relations":
        equations = [Equation(**fields) for fields in plain["equations"]]
        return cls(Axes(encoding), equations, [Lookup(**fields) for fields in plain["lookups"]])

    def to_plain(self) -> dict[str, Any]:
        return {
            "equations": [dict(vars(equation)) for equation in self.equations],
            "lookups": [dict(vars(lookup)) for lookup in self.lookups],
        }

    def carried_to(self, encoding: Encoding) -> "Relations":
        """Return the relations whose columns another encoding of the table reads alike."""
        if encoding is self.axes.encoding:
            return self
        axes = Axes(encoding)
        changed = {i for i in self.columns if axes.meaning(i) != self.axes.meaning(i)}
        return Relations(
            axes,
            [e for e in self.equations if changed.isdisjoint([e.child, *e.parents])],
            [e for e in self.lookups if changed.isdisjoint([e.child, *e.parents])],
        )

    @property
    def _all(self) -> list[Equation | Lookup]:
        return [*self.equations, *self.lookups]

    def __bool__(self) -> bool:
        return bool(self._all)

    @cached_property
    def tight(self) -> "Relations":
        """Those that samples keep."""
        return Relations(self.axes, [e for e in self.equations if e.is_tight], self.lookups)

    @cached_property
    def columns(self) -> list[int]:
        """The columns that are in any relation."""
        return sorted({i for relation in self._all for i in [relation.child, *relation.parents]})

    @cached_property
    def trust(self) -> np.ndarray:
        """For each column, the weight of the relations' estimate in a mean with the RBM's own.

        The two make different errors, so their mean beats a loose equation, and a minor parent is
        best left to the RBM. The weight is 1 less the share of its spread that is left open.
        """
        open_shares = np.ones(self.axes.encoding.n_columns)
        for equation in self.equations:
            noise = 0 if equation.is_exact else equation.looseness * equation.spread
            members = zip(equation.numbers, equation.weights, equation.in_logs, strict=True)
            for column, weight, in_logs in members:
                axis = self.axes.amounts[column]
                spread = abs(weight) * moments(axis, axis.levels.weights[None], in_logs)[1][0]
                open_shares[column] = min(open_shares[column], noise / (spread or 1e-300))
        open_shares[[i for i in self.columns if i in self.axes.labels]] = 0
        open_shares[[lookup.child for lookup in self.lookups]] = 0
        return np.where(open_shares <= TIGHT, 1.0, 1 - open_shares)

    def describe(self) -> list[str]:
        return [relation.describe(self.axes.encoding.titles) for relation in self._all]

    def are_broken(self, numbers: np.ndarray) -> np.ndarray:
        """Mark the rows that break a tight relation."""
        table = self.axes.read(numbers, self.tight.columns)
        marks = [relation.is_broken(self.axes, table) for relation in self.tight._all]
        return np.any([np.zeros(len(table), bool), *marks], axis=0)

    def surprises(self, numbers: np.ndarray) -> np.ndarray:
        """Return, for each cell, the greatest surprise of a relation that it is in, or 0."""
        table = self.axes.read(numbers, self.columns)
        cells = np.zeros(table.shape)
        for relation in self._all:
            members = [relation.child, *relation.parents]
            surprise = relation.surprise(self.axes, table)
            cells[:, members] = np.fmax(cells[:, members], surprise[:, None])
        return cells

    def to_hide(self, numbers: np.ndarray, is_unknown: np.ndarray) -> np.ndarray:
        """Mark the observed children that the RBM must not see, or they would count twice."""
        table = self.axes.read(numbers, self.columns)
        is_hidden = np.zeros(numbers.shape, bool)
        for equation in self.equations:
            members = equation.numbers + equation.labels
            is_usable = ~np.isnan(np.c_[equation.terms(table), table[:, equation.labels]])
            applies = (is_usable | is_unknown[:, members]).all(axis=1)
            is_hidden[:, equation.child] = applies & is_unknown[:, equation.parents].any(axis=1)
        return is_hidden & ~is_unknown

    def imposed(
        self,
        numbers: np.ndarray,
        is_unknown: np.ndarray,
        beliefs: Mapping[int, np.ndarray],
        rng: np.random.Generator | None = None,
        bounds: Mapping[int, np.ndarray] | None = None,
        *,
        only_broken: bool = False,
    ) -> np.ndarray:
        """Return the rows with their unknown cells changed to suit the relations.

        Parameters
        ----------
        numbers : ndarray of shape (n_rows, n_columns)
            The unknown cells hold the RBM's draws, or if `rng` is None, its estimates.
        is_unknown : ndarray of shape (n_rows, n_columns)
        beliefs : dict of int to ndarray of shape (n_rows or 1, n_outcomes)
            The RBM's distribution for each of `columns`.
        bounds : dict of int to ndarray of shape (2,)
            Ranges that some columns' draws must keep.
        only_broken : bool
            Leave an equation out of the rows that keep it already. The RBM knows more of a child
            than its equation does, such as its popular values.
        """
        numbers = np.array(numbers, float)
        n_rows = len(numbers)
        members = {column for equation in self.equations for column in equation.numbers}
        ends = {i: self.axes[i].read(x) for i, x in (bounds or {}).items() if i in members}
        for rows in blocks(n_rows, len(self.columns) ** 2, 2**21):
            p = {i: np.broadcast_to(x, (n_rows, x.shape[1]))[rows] for i, x in beliefs.items()}
            before = self.axes.read(numbers[rows], self.columns)
            with np.errstate(all="ignore"):  # cells with no amount are NaN, and are masked
                table = self._with_labels(before.copy(), is_unknown[rows], p, rng)
                table = self._with_numbers(table, is_unknown[rows], p, rng, ends, only_broken)
            for column in self.columns:
                cells = table[:, column]
                is_new = (
                    is_unknown[rows, column] & np.isfinite(cells) & (cells != before[:, column])
                )
                numbers[rows, column][is_new] = self.axes[column].write(cells[is_new])
        return numbers

    def _with_labels(
        self,
        table: np.ndarray,
        is_unknown: np.ndarray,
        beliefs: dict[int, np.ndarray],
        rng: np.random.Generator | None,
    ) -> np.ndarray:
        """Settle the labels that are parents, and then the children of lookups."""
        parents = {column for relation in self._all for column in relation.parents}
        for column in sorted(parents & self.axes.labels.keys()):
            rows = np.flatnonzero(is_unknown[:, column])
            if len(rows):
                some = {i: p[rows] for i, p in beliefs.items()}
                evidence = self._evidence(column, table[rows], is_unknown[rows], some)
                table[rows, column] = _revised(table[rows, column], some[column], evidence, rng)
        for lookup in self.lookups:
            child = lookup.prediction(table)
            is_settled = is_unknown[:, lookup.child] & ~np.isnan(child)
            table[is_settled, lookup.child] = child[is_settled]
        return table

    def _with_numbers(
        self,
        table: np.ndarray,
        is_unknown: np.ndarray,
        beliefs: dict[int, np.ndarray],
        rng: np.random.Generator | None,
        bounds: dict[int, np.ndarray],
        only_broken: bool,
    ) -> np.ndarray:
        """Solve the equations. To mend one may break another, which then joins it."""
        solved = table.copy()
        applies = np.full((len(table), len(self.equations)), not only_broken)
        rows = np.flatnonzero(applies.any(axis=1))
        while self.equations:
            if len(rows):
                some = table[rows]
                p = {column: x[rows] for column, x in beliefs.items()}
                system = System(self.axes, self.equations, some, is_unknown[rows], applies[rows], p)
                if rng:
                    system.draw(rng, bounds)
                else:
                    system.estimate()
                solved[rows] = some
            is_broken = np.transpose([e.is_broken(self.axes, solved) for e in self.equations])
            rows = np.flatnonzero((is_broken & ~applies).any(axis=1))
            applies |= is_broken
            if not len(rows):
                break
        return solved

    def _evidence(
        self, column: int, table: np.ndarray, is_unknown: np.ndarray, beliefs: dict[int, np.ndarray]
    ) -> np.ndarray:
        """Return the log-likelihood of each of a column's labels, from its observed children."""
        evidence = np.zeros(beliefs[column].shape)
        for lookup in self.lookups:
            if lookup.parent == column:
                child = np.where(is_unknown[:, lookup.child], np.nan, table[:, lookup.child])
                evidence += _NEVER * lookup.conflicts(self.axes, child)
        for equation in self.equations:
            if column in equation.labels:
                own = self._evidence_of(equation, column, table, is_unknown, beliefs)
                evidence += np.nan_to_num(own) * ~is_unknown[:, [equation.child]]
        return evidence

    def _evidence_of(
        self,
        equation: Equation,
        column: int,
        table: np.ndarray,
        is_unknown: np.ndarray,
        beliefs: dict[int, np.ndarray],
    ) -> np.ndarray:
        """Take the equation's other unknown numbers for normal noise."""
        terms = equation.terms(table)
        mean, deviation = equation.noise(terms[:, 0])
        variance = deviation**2
        for i, number in enumerate(equation.numbers):
            centre, spread = moments(
                self.axes.amounts[number], beliefs[number], equation.in_logs[i]
            )
            terms[:, i] = np.where(is_unknown[:, number], centre, terms[:, i])
            variance += is_unknown[:, number] * (equation.weights[i] * spread) ** 2
        without = table.copy()
        without[:, column] = 0  # the first label has no effect
        residual = terms @ equation.weights - equation.offset(without) - mean
        effects = equation.effects[equation.labels.index(column)]
        squares = (residual[:, None] - effects) ** 2 / variance[:, None]
        return np.maximum((squares.min(axis=1, keepdims=True) - squares) / 2, _NEVER)


def _revised(
    labels: np.ndarray, p: np.ndarray, evidence: np.ndarray, rng: np.random.Generator | None
) -> np.ndarray:
    """Return the most probable labels given the evidence, or turn draws from `p` into theirs."""
    log_p = np.log(p + 1e-30) + evidence
    if rng is None:
        return np.where(evidence.any(axis=1), log_p.argmax(axis=1), labels)
    # A draw that passes a rejection test stays, and keeps its ties to the row's other draws.
    own = evidence[np.arange(len(labels)), np.nan_to_num(labels).astype(np.intp)]
    passes = rng.random(len(labels)) < np.exp(own - evidence.max(axis=1))
    edges = softmax(log_p, axis=1).cumsum(axis=1)[:, :-1]
    return np.where(passes, labels, (edges < rng.random((len(labels), 1))).sum(axis=1))


def _sample(weights: np.ndarray, size: int) -> np.ndarray:
    """Return shuffled rows, none of them twice, with odds that follow their weights."""
    rng = np.random.default_rng(0)
    rows = np.flatnonzero(weights)
    # Rows whose weight is far below the mean are mostly left out, even if there is room for all.
    keys = rng.random(len(rows)) * weights[rows].mean() / weights[rows]
    chosen = np.argpartition(keys, min(size, len(rows)) - 1)[:size]
    return rows[rng.permutation(np.sort(chosen[keys[chosen] < 2]))]
