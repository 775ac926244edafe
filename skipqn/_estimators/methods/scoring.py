"""The scores of rows under a fitted estimator, and its log Z."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from tqdm.auto import tqdm

from ..._arrays.namespace import Array, Place, to_numpy
from ..._arrays.sparse import dense, map_values
from ..._inference import scores
from ..._inference.analysis import Analysis
from ..._inference.log_z.partition import LogPartition
from ..._tables.encoders.encoder import EncodedRows
from ..validation import POSITIVE, check_argument, check_weights
from .placement import PlacedModel, on_its_device, row_means, where_incomplete


class ScoringMethods(PlacedModel):
    verbose: int

    def _per_row(
        self, X: Any, method: str, score: Callable[[Analysis, EncodedRows], Array]
    ) -> Array:
        _, X, output = self._read(X, method)
        analysis, parts = self._analysis(self._workplace(output)), []
        place = analysis.model.place
        for _, rows in self._blocks(X, place):
            offset = rows.log_offset
            offset = 0.0 if offset is None else offset @ place.full(offset.shape[1], 1.0)
            parts.append(score(analysis, rows) + offset)
        return output.array(place.xp.concat(parts))

    @on_its_device
    def score_samples(self, X: Any) -> Array:
        """Return the normalised log-likelihood of each row, in nats.

        It is of the input's own values: a probability for labels and whole numbers, and a density
        for other numbers. A row with missing cells gets that of its observed part. A row of
        probabilities gets the expected log-likelihood of a draw from it.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)

        Returns
        -------
        log_likelihood : array of shape (n_samples,)
        """

        def score(analysis: Analysis, rows: EncodedRows) -> Array:
            model, log_z = analysis.model, self._log_partition(analysis).value
            xp, value = model.place.xp, _log_observed(analysis, rows) - log_z
            noise = map_values(model.visible.row_variance, rows.v)
            if rows.missing is not None:
                noise = noise * (1 - model.visible.per_entry(rows.missing))
                is_known = model.place.array(self._encoding.is_informative) * (1 - rows.missing)
                value = xp.where(xp.any(is_known > 0, axis=1), value, xp.zeros_like(value))
            return value + scores.draw_correction(model, rows.v, noise)

        return self._per_row(X, "score_samples", score)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the mean log-likelihood of the rows of `X`. `y` is ignored."""
        values = to_numpy(self.score_samples(X)).astype(float)
        return float(np.average(values, weights=check_weights(sample_weight, len(values))))

    @on_its_device
    def free_energy(self, X: Any) -> Array:
        """Return each row's free energy, -log p(row) - log Z. A complete row needs no log Z."""
        return -self._per_row(X, "free_energy", _log_observed)

    @on_its_device
    def pseudo_likelihood(self, X: Any) -> Array:
        """Return each row's sum, over all columns, of log p(cell | the row's other cells).

        A group of one-hot columns counts as one cell. Missing cells are left out of the sum, and
        stand at their conditional means.
        """
        _, X, output = self._read(X, "pseudo_likelihood")
        xp = self._workplace(output).xp
        return output.array(
            xp.concat([xp.sum(c, axis=1) for _, c, _ in self._cell_conditionals(X, output)])
        )

    def _cell_conditionals(
        self, X: Array, output: Place
    ) -> Iterator[tuple[slice, Array, list[Array]]]:
        """Yield blocks of rows, with log p(unit | the others) at its own value and at all."""
        analysis = self._analysis(self._workplace(output))
        model = analysis.model
        for where, rows in self._blocks(X, model.place, keeps_sparse=False):
            v = row_means(analysis, rows)
            cells, conditionals = scores.cell_scores(model, v, range(model.visible.n_units))
            cells = cells if rows.missing is None else cells * (1 - rows.missing)
            yield (
                where,
                cells if rows.log_offset is None else cells + dense(rows.log_offset),
                conditionals,
            )

    @on_its_device
    def log_partition(
        self, method: str = "auto", *, tolerance: float | None = None
    ) -> LogPartition:
        """Return log Z. It is computed on first need, and kept until the weights change.

        Parameters
        ----------
        method : {"auto", "exact", "ais"}, default="auto"
            "auto" is exact if the smaller layer has at most 2**20 states. Otherwise it uses
            annealed importance sampling (AIS) in both directions.
        tolerance : float, optional
            The standard error, in nats, at which annealing stops. Later scores use the result. By
            default it aims at 0.01, but takes no more than about a third of the fit's work.
            A tolerance that is out of reach gives a `ConvergenceWarning`.

        Returns
        -------
        log_z : LogPartition
            It unpacks as `value, standard_error, method`, and also has `forward` and `reverse`.
        """
        check_argument("method", method, ["auto", "exact", "ais"])
        check_argument("tolerance", tolerance, [None, POSITIVE])
        log_z = self._log_partition(self._own_analysis(), method, tolerance)
        if tolerance and log_z.standard_error > tolerance:
            message = (
                "Annealing reached its bound on work with a standard error of "
                f"{log_z.standard_error:.2g}, above the tolerance of {tolerance:.2g}."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return log_z

    def _log_partition(
        self, analysis: Analysis, method: str = "auto", tolerance: float | None = None
    ) -> LogPartition:
        if method == "exact" or (method == "auto" and analysis.enumeration.is_feasible):
            return analysis.exact_log_z
        if (known := analysis.known_log_z(tolerance)) is not None:
            return known
        with tqdm(desc="log Z", unit=" temperatures", disable=not self.verbose) as bar:

            def report(n_steps: int, result: LogPartition) -> None:
                bar.set_postfix_str(f"{result.value:.2f} ± {result.standard_error:.2f}", False)
                bar.update(n_steps)

            return analysis.annealed_log_z(tolerance, report)


def _log_observed(analysis: Analysis, rows: EncodedRows) -> Array:
    return where_incomplete(
        rows,
        analysis.conditionals.log_complete(rows.v),
        lambda r: analysis.conditionals.log_mass(r),
    )
