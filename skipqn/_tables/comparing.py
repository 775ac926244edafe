"""Put real rows and synthetic ones on one footing, to compare them."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._arrays.namespace import Place, to_numpy
from .._arrays.sparse import dense
from .cells import frames
from .cells.labels import Labels
from .cells.source import Source
from .encoding import Encoding
from .learning import learn_encoding

_MAX_ROWS, _MAX_CELLS = 20_000, 2**24


@dataclass(frozen=True, eq=False)
class TablePair:
    """Two tables as numbers, in the encoding that suits the first."""

    encoding: Encoding
    real: np.ndarray
    synthetic: np.ndarray

    @classmethod
    def of(cls, X: Any, samples: Any, visible: Any = "auto") -> "TablePair":
        real, synthetic = Source.of(X), Source.of(samples)
        if real.shape[1] != synthetic.shape[1]:
            raise ValueError(
                f"X has {real.shape[1]} columns, but samples has {synthetic.shape[1]}."
            )
        if real.names and synthetic.names and real.names != synthetic.names:
            raise ValueError("X and samples must have the same columns, in the same order.")
        size = min(_MAX_ROWS, max(1000, _MAX_CELLS // real.shape[1]))
        rng = np.random.default_rng(0)
        real, synthetic = (s.take(rng.permutation(s.shape[0])[:size]) for s in (real, synthetic))
        layout = frames.Layout.of(frames.wrap(X)) if frames.is_frame(X) else None
        with warnings.catch_warnings(action="ignore"):
            encoding = learn_encoding(real, np.ones(real.shape[0]), visible, None, layout)
        return cls(
            encoding, *(to_numpy(dense(encoding.read(s))).astype(float) for s in (real, synthetic))
        )

    def is_labels(self, column: int) -> bool:
        return isinstance(self.encoding.readers.get(column), Labels)

    def cells(self, column: int) -> list[np.ndarray]:
        """Return a column's observed numbers in each table."""
        return [x[~np.isnan(x[:, column]), column] for x in (self.real, self.synthetic)]

    def marginal_error(self, column: int) -> float:
        """Return the total variation distance of labels, or the largest gap in numbers' ranks."""
        real, synthetic = self.cells(column)
        if not len(real) or not len(synthetic):
            return float(len(real) != len(synthetic))
        codes = np.unique(np.r_[real, synthetic], return_inverse=True)[1]
        gaps = np.bincount(
            codes,
            np.r_[np.full(len(real), 1 / len(real)), np.full(len(synthetic), -1 / len(synthetic))],
        )
        return float(
            np.abs(gaps).sum() / 2 if self.is_labels(column) else np.abs(np.cumsum(gaps)).max()
        )

    @cached_property
    def _shown(self) -> np.ndarray:
        """The components that stand for the columns: of a number's basis, just its normal score."""
        column = self.encoding.components.column
        return (self.encoding.types[column] != "numeric") | (np.diff(column, prepend=-1) > 0)

    @property
    def column_of_feature(self) -> np.ndarray:
        return self.encoding.components.column[self._shown]

    @cached_property
    def features(self) -> list[np.ndarray]:
        """Each table, with labels one-hot, numbers by rank, and missing cells at the mean."""
        encoding = self.encoding
        tables = []
        for numbers in self.real, self.synthetic:
            with warnings.catch_warnings(action="ignore"):
                v = encoding.rows(numbers, Place(), smooth=True).v
            x = encoding.layer.features(v)[:, encoding.components.entry[self._shown]]
            seen = ~np.isnan(numbers[:, self.column_of_feature])
            tables.append(
                np.where(seen, x, (x * seen).sum(axis=0) / np.maximum(seen.sum(axis=0), 1))
            )
        return tables
