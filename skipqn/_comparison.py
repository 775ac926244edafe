"""The result of `compare_sample_sizes`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats


@dataclass(frozen=True, repr=False, eq=False)
class SampleSizeComparison:
    """Scores of several estimators on the same folds and subsets. Its text is a table.

    Attributes
    ----------
    train_sizes : ndarray of shape (n_sizes,)
    test_scores, train_scores, fit_times : dict of str to ndarray of shape (n_sizes, n_folds)
        NaN where a fit failed.
    errors : dict of (name, train size, fold) to str
        Why each of those fits failed.
    test_share : float
        Rows in a test fold for each row in its training fold.
    """

    train_sizes: np.ndarray
    test_scores: dict[str, np.ndarray]
    train_scores: dict[str, np.ndarray]
    fit_times: dict[str, np.ndarray]
    errors: dict[tuple[str, int, int], str]
    test_share: float

    def _summary(self, scores: np.ndarray) -> dict[str, np.ndarray]:
        """Return each size's mean, its standard error and its 95% interval.

        Folds share training rows, so the variance has the correction of Nadeau and Bengio (2003).
        """
        folds = np.ma.masked_invalid(scores)
        n, mean = folds.count(axis=1), folds.mean(axis=1).filled(np.nan)
        variance = np.ma.masked_where(n < 2, folds.var(axis=1) * n / np.maximum(n - 1, 1))
        error = np.sqrt(variance.filled(np.nan) * (1 / np.maximum(n, 1) + self.test_share))
        reach = stats.t.ppf(0.975, np.maximum(n - 1, 1)) * error
        return {"mean": mean, "standard_error": error, "low": mean - reach, "high": mean + reach}

    def paired_differences(self, baseline: str | None = None) -> dict[str, dict[str, np.ndarray]]:
        """Compare each estimator's test scores with the baseline's, fold by fold.

        Parameters
        ----------
        baseline : str, optional
            By default the first estimator.

        Returns
        -------
        differences : dict
            For each other estimator, arrays of shape (n_sizes,): the "mean" difference, its
            "standard_error", and the "low" and "high" ends of its 95% interval.
        """
        baseline = next(iter(self.test_scores)) if baseline is None else baseline
        if baseline not in self.test_scores:
            raise ValueError(f"baseline must be one of {list(self.test_scores)}. Got {baseline!r}.")
        return {
            name: self._summary(scores - self.test_scores[baseline])
            for name, scores in self.test_scores.items()
            if name != baseline
        }

    def to_frame(self) -> Any:
        """Return a pandas DataFrame with one row for each estimator, size and fold."""
        import pandas as pd

        tables = self.test_scores, self.train_scores, self.fit_times
        rows = [
            (name, self.train_sizes[i], fold, *(table[name][i, fold] for table in tables))
            for name, scores in self.test_scores.items()
            for i, fold in np.ndindex(scores.shape)
        ]
        columns = ["estimator", "train_size", "fold", "test_score", "train_score", "fit_time"]
        return pd.DataFrame(rows, columns=columns)

    def plot(self, ax: Any = None) -> Any:
        """Draw mean test scores against size, with bands of one standard error. Return the axes."""
        from matplotlib import pyplot as plt

        ax = ax or plt.subplots()[1]
        for name, scores in self.test_scores.items():
            summary = self._summary(scores)
            mean, error = summary["mean"], summary["standard_error"]
            (line,) = ax.plot(self.train_sizes, mean, marker="o", label=name)
            ax.fill_between(
                self.train_sizes,
                mean - error,
                mean + error,
                color=line.get_color(),
                alpha=0.2,
                lw=0,
            )
        ax.set(xlabel="training rows", ylabel="test score")
        ax.legend()
        return ax

    def __repr__(self) -> str:
        baseline, differences = next(iter(self.test_scores)), self.paired_differences()
        summaries = {name: self._summary(scores) for name, scores in self.test_scores.items()}
        lines = [["rows", "estimator", "test score", f"less {baseline} (95% interval)", "seconds"]]
        for i, size in enumerate(self.train_sizes):
            for name, summary in summaries.items():
                score = f"{summary['mean'][i]:.4f} ± {summary['standard_error'][i]:.4f}"
                gap = ""
                if name in differences:
                    mean, low, high = (differences[name][k][i] for k in ("mean", "low", "high"))
                    gap = f"{mean:+.4f} ({low:+.4f}, {high:+.4f})"
                seconds = self._summary(self.fit_times[name])["mean"][i]
                lines.append([str(size), str(name), score, gap, f"{seconds:.2f}"])
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        text = ["  ".join(map(str.rjust, line, widths)) for line in lines]
        return "\n".join(
            text + [f"{len(self.errors)} fits failed: see `errors`."] * bool(self.errors)
        )
