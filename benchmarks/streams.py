"""`partial_fit` against `fit`, over as many passes."""

import pickle
import warnings

import numpy as np
from sklearn.utils import _safe_indexing

from skipqn import IPQNRBM

from . import data
from .harness import Options

SETS = ["credit", "plants", "magic", "ocr_letters"]


def _row(options: Options, name: str, n_passes: int) -> list:
    if name in data.TABLES:
        train, test = data.table(options.data, name)
        key = train.iloc[:, -1].to_numpy()
    else:
        train, _, test = data.load(options.data, name)
        key = train.sum(axis=1)
    rng, size = np.random.default_rng(0), len(train)
    even = np.arange(500, size, 500)
    uneven = np.unique(np.geomspace(1, size, 12, endpoint=False).astype(int))
    orders = [
        np.split(rng.permutation(size), even),
        np.split(np.argsort(key), even),
        np.split(rng.permutation(size), uneven),
    ]
    scores = [IPQNRBM(64, n_iter=n_passes, random_state=0).fit(train).score(test)]
    for chunks, reopens in zip([*orders, *orders[:2]], 3 * [False] + 2 * [True], strict=True):
        model = IPQNRBM(64, random_state=0)
        with warnings.catch_warnings(action="ignore"):
            for rows in n_passes * chunks:
                model.partial_fit(_safe_indexing(train, rows))
                model = pickle.loads(pickle.dumps(model)) if reopens else model
        scores.append(model.score(test))
    return [name, n_passes, *scores]


def run(options: Options) -> None:
    rows = options.stages(_row, [(name, n) for name in options.chosen(SETS, 2) for n in (1, 3)])
    options.table(
        "streams",
        [
            "Data",
            "Passes",
            "fit",
            "Shuffled",
            "Sorted",
            "Uneven",
            "Shuffled, reopened",
            "Sorted, reopened",
        ],
        rows,
    )
