"""Move the unknown numbers of some rows as little as their equations need.

A row minimises Σ ((x - guess) / deviation)² + Σ ((residual - target) / its deviation)². A child has
no term in the first sum, since its equation replaces the RBM's view of it. With the RBM's means as
guesses this gives the posterior mean, if all is linear and normal. With its draws, and targets that
are drawn residuals, it gives a draw from the posterior (randomised maximum likelihood).
"""

import numpy as np

from .axes import Axes, NumberAxis
from .equations import Equation, logged

_MOST_STEPS, _CONVERGED = 20, 1e-7


class System:
    """The equations of a block of rows. Its arrays have a column for each of `columns`.

    Parameters
    ----------
    table : ndarray of shape (n_rows, n_columns)
        With guesses in its unknown cells. It is changed in place.
    is_unknown : ndarray of shape (n_rows, n_columns)
    applies : ndarray of shape (n_rows, n_equations)
    beliefs : dict of int to ndarray of shape (n_rows, n_levels)
    """

    def __init__(
        self,
        axes: Axes,
        equations: list[Equation],
        table: np.ndarray,
        is_unknown: np.ndarray,
        applies: np.ndarray,
        beliefs: dict[int, np.ndarray],
    ) -> None:
        self._equations = equations
        self._table = table
        self._offsets = np.transpose([equation.offset(table) for equation in equations])
        self.columns = _parents_first(axes, equations)
        self._axes = [axes.amounts[column] for column in self.columns]
        position = {column: i for i, column in enumerate(self.columns)}
        # The weights on plain numbers, and on logarithms.
        self._weights = np.zeros((2, len(position), len(equations)))
        for i, equation in enumerate(equations):
            members = [position[column] for column in equation.numbers]
            self._weights[equation.in_logs.astype(int), members, i] = equation.weights

        # An equation is idle in a row where a cell has no amount, or no logarithm.
        self._is_active = applies & ~np.isnan([e.residual(table) for e in equations]).T
        self._is_member = is_member = (self._weights != 0).any(axis=0)
        self._is_free = is_unknown[:, self.columns] & (self._is_active @ is_member.T)
        self._in_logs = self._is_active @ (self._weights[1] != 0).T
        self._is_exact = is_member[:, [equation.is_exact for equation in equations]].any(axis=1)
        self._is_tight = is_member[:, [equation.is_tight for equation in equations]].any(axis=1)
        self._precisions = np.ones(self._is_free.shape)
        self._precisions[:, [position[e.child] for e in equations]] = ~self._is_active

        self._x = np.nan_to_num(table[:, self.columns])
        self._guesses = self._x.copy()
        self._deviations = np.ones(self._x.shape)
        for i, (column, axis) in enumerate(zip(self.columns, self._axes, strict=True)):
            self._deviations[:, i] = moments(axis, beliefs[column], self._in_logs[:, i])[1]
        self._ends = np.array([axis.ends for axis in self._axes]).T
        self._targets = np.zeros(applies.shape)
        self._noise = np.tile([equation.deviation for equation in equations], (len(table), 1))

    def estimate(self) -> None:
        """Write posterior means into the table."""
        self._aim(None)
        # What an exact relation alone determines is right, even outside the training range.
        is_member = self._is_member
        is_exact = np.array([equation.is_exact for equation in self._equations])
        settles = (self._is_free @ is_member.astype(int) == 1) & self._is_active & is_exact
        self._confine(np.zeros(len(self.columns), bool), ~(settles @ is_member.T))
        for i in np.flatnonzero(self._is_exact):
            axis = self._axes[i]
            nearest = axis.nearest(self._x[:, i])
            is_near = np.abs(nearest - self._x[:, i]) < 0.02 * axis.step
            self._x[is_near, i] = nearest[is_near]
        self._write()

    def draw(self, rng: np.random.Generator, bounds: dict[int, np.ndarray]) -> None:
        """Write draws into the table, each on its grid, and in its range or its `bounds`."""
        is_bounded = np.isin(self.columns, list(bounds))
        for column, ends in bounds.items():
            self._ends[:, self.columns.index(column)] = ends
        self._aim(rng)
        self._confine(is_bounded)
        for i, axis in enumerate(self._axes):
            if not axis.step:
                continue
            rows = np.flatnonzero(self._is_free[:, i])
            nearest = axis.nearest(self._x[rows, i])
            # Rounding must not take a number to where it has no logarithm.
            nearest += axis.step * (self._in_logs[rows, i] & (nearest <= 0))
            has_moved = np.abs(nearest - self._x[rows, i]) > 1e-6 * axis.step
            self._x[rows, i] = nearest
            self._is_free[:, i] = False
            if self._is_tight[i]:
                self._solve(rows[has_moved])
                self._confine(is_bounded)
        self._write()

    def _write(self) -> None:
        cells = self._table[:, self.columns]
        has_moved = np.abs(self._x - self._guesses) > 1e-12 * np.ptp(self._ends, axis=0)
        self._table[:, self.columns] = np.where(has_moved & ~np.isnan(cells), self._x, cells)

    def _aim(self, rng: np.random.Generator | None) -> None:
        """Solve with no residuals, to learn which residuals to expect. Then solve with those."""
        rows = np.arange(len(self._x))
        self._solve(rows)
        table = self._table.copy()
        table[:, self.columns] = self._x
        for i, equation in enumerate(self._equations):
            prediction = equation.terms(table)[:, 1:] @ equation.slopes + self._offsets[:, i]
            prediction = np.nan_to_num(prediction)
            mean, self._noise[:, i] = equation.noise(prediction)
            self._targets[:, i] = equation.draw_residual(prediction, rng) if rng else mean
        self._solve(rows)

    def _confine(self, is_bounded: np.ndarray, applies: np.ndarray | bool = True) -> None:
        """Hold each row's worst cell that is out of range, and solve for the others, until none is.

        The cell goes to the end of its range. Within bounds that the user gave, so many would pile
        up there that it goes back to the RBM's own draw.
        """
        while True:
            inside = self._x.clip(*self._ends)
            excess = np.abs(self._x - inside) / (np.ptp(self._ends, axis=0) + 1e-300)
            excess *= self._is_free & applies
            rows = np.flatnonzero(excess.any(axis=1))
            if not len(rows):
                return
            cells = rows, excess[rows].argmax(axis=1)
            self._x[cells] = np.where(is_bounded[cells[1]], self._guesses[cells], inside[cells])
            self._is_free[cells] = False
            self._solve(rows)

    def _solve(self, rows: np.ndarray) -> None:
        rows = rows[self._is_free[rows].any(axis=1)]
        for _ in range(_MOST_STEPS):
            if not len(rows):
                return
            rows = rows[self._step(rows) > _CONVERGED]

    def _step(self, rows: np.ndarray) -> np.ndarray:
        """Take a Gauss-Newton step, in deviations of x or of its logarithm. Return its length."""
        x = self._x[rows]
        plain, of_logs = self._weights
        residuals = x @ plain + np.log(np.where(x > 0, x, 1)) @ of_logs
        residuals -= self._offsets[rows] + self._targets[rows]
        weights = self._is_active[rows] / self._noise[rows]
        residuals = np.where(self._is_active[rows], residuals, 0) * weights

        # Only the free cells enter, padded to the same number in each row.
        n_free = self._is_free[rows].sum(axis=1).max()
        chosen = np.argsort(~self._is_free[rows], axis=1, kind="stable")[:, :n_free]
        cells = rows[:, None], chosen
        x = self._x[cells]
        is_free = self._is_free[cells]
        in_logs = self._in_logs[cells]
        deviations = self._deviations[cells]
        jacobian = plain[chosen] * np.where(in_logs, x, 1)[..., None] + of_logs[chosen]
        jacobian *= (deviations * is_free)[..., None] * weights[:, None, :]
        precisions = np.where(is_free, self._precisions[cells], 1)
        moved = (logged(x, in_logs) - logged(self._guesses[cells], in_logs)) / deviations
        gradient = (
            jacobian @ residuals[..., None] + (precisions * np.where(is_free, moved, 0))[..., None]
        )
        hessian = jacobian @ jacobian.mT
        diagonal = np.arange(n_free)
        hessian[:, diagonal, diagonal] += precisions + 1e-14 * hessian[:, diagonal, diagonal] + 1e-9
        step = -np.linalg.solve(hessian, gradient)[..., 0]
        change = step * deviations
        change /= np.maximum(1, np.abs(change * in_logs).max(axis=1, keepdims=True))
        self._x[cells] = np.where(in_logs, x * np.exp(change * in_logs), x + change)
        return np.abs(step).max(axis=1)


def moments(
    axis: NumberAxis, p: np.ndarray, in_logs: np.ndarray | bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and the deviation of an amount or its logarithm, from its levels' odds."""
    results = []
    for values in axis.values, logged(axis.values, np.array(True)):
        is_known = ~np.isnan(values)
        # A little of the marginal distribution stands for the spread inside a level.
        marginal = axis.levels.weights / axis.levels.weights.sum()
        q = (p + 1e-3 * marginal)[:, is_known]
        q /= q.sum(axis=1, keepdims=True)
        mean = q @ values[is_known]
        variance = np.vecdot(q, (values[is_known] - mean[:, None]) ** 2)
        results.append([mean, np.sqrt(variance) + 1e-100])
    mean, deviation = np.where(in_logs, results[1], results[0])
    return mean, deviation


def _parents_first(axes: Axes, equations: list[Equation]) -> list[int]:
    """Order the numbers for rounding: parents before children, and coarse grids first."""
    depths = {column: 0 for equation in equations for column in equation.numbers}
    for _ in equations:
        for equation in equations:
            depths[equation.child] = 1 + max(depths[column] for column in equation.numbers[1:])

    def fineness(axis: NumberAxis) -> float:
        return -axis.step / (np.ptp(axis.ends) or 1)

    return sorted(depths, key=lambda column: (depths[column], fineness(axes.amounts[column])))
