"""Public data sets, read from a folder. docs/benchmarks.md says where each can be had."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.datasets import fetch_openml

TWENTY = [
    *("nltcs", "dna", "msnbc", "kdd", "plants", "baudio", "bnetflix"),
    *("accidents", "msweb", "kosarek", "cr52", "bbc", "ad"),
]
BITS = [*TWENTY, "mushrooms", "ocr_letters", "nips", "caltech101_silhouettes", "mnist10k"]
TABLES = ["credit", "penguins", "adult", "magic", "shoppers"]
# The tables that scikit-learn can fetch, by their numbers on OpenML.
OPENML = {"adult": 1590, "magic": 1120}


class Split(NamedTuple):
    train: np.ndarray
    valid: np.ndarray
    test: np.ndarray


@cache
def arrays(folder: Path, name: str) -> dict[str, np.ndarray]:
    if (folder / name).is_dir():  # the "twenty datasets", as published
        paths = {part: folder / name / f"{name}.{part}.data" for part in ("train", "valid", "test")}
        return {f"X_{k}": np.loadtxt(path, np.uint8, delimiter=",") for k, path in paths.items()}
    if name == "mnist" and not (folder / "mnist.npz").exists():
        X, y = fetch_openml("mnist_784", version=1, return_X_y=True, as_frame=False)
        parts = [*np.split(X.astype(np.uint8), [60_000]), *np.split(y.astype(int), [60_000])]
        return dict(zip(["X_train", "X_test", "y_train", "y_test"], parts, strict=True))
    with np.load(folder / f"{name}.npz") as archive:
        return dict(archive)


@cache
def load(folder: Path, name: str) -> Split:
    """Return a set's published split.

    MNIST is thresholded. It has no validation rows, so its last 10,000 training rows stand in:
    they are held out of "mnist10k", and only rank training speeds for "mnist".
    """
    if name.startswith("mnist"):
        train, test = (arrays(folder, "mnist")[key] > 127 for key in ("X_train", "X_test"))
        return Split(train[:10_000] if name == "mnist10k" else train, train[50_000:], test)
    if name == "words":
        return Split(*(words(n, 20_000, seed) for seed, n in enumerate([100_000, 1000, 1000])))
    return Split(*(arrays(folder, name)[key] for key in ("X_train", "X_valid", "X_test")))


def table(folder: Path, name: str) -> list[pd.DataFrame]:
    """Return a table's complete training and test rows. The last column is the label."""
    path = folder / "tables" / f"{name}.csv.gz"
    if path.exists() or name not in OPENML:
        rows = pd.read_csv(path).dropna()
        is_test = rows.pop("split") == "test"
    else:
        rows = fetch_openml(data_id=OPENML[name]).frame.dropna()
        is_test = np.random.default_rng(0).random(len(rows)) < 0.5
    return [part.reset_index(drop=True) for part in (rows[~is_test], rows[is_test])]


def words(n_rows: int, n_words: int, seed: int) -> sparse.csr_array:
    """Return artificial documents of up to 40 words, each from one of 30 topics."""
    odds = np.random.default_rng(n_words).gamma(0.3, size=(30, n_words)) / (np.arange(n_words) + 30)
    rng = np.random.default_rng(seed)
    sizes = rng.multinomial(n_rows, np.full(30, 1 / 30))
    columns = np.concatenate(
        [rng.choice(n_words, 40 * n, p=p / p.sum()) for n, p in zip(sizes, odds, strict=True)]
    )
    rows = np.repeat(rng.permutation(n_rows), 40)
    return sparse.csr_array((np.ones(len(rows), bool), (rows, columns)), (n_rows, n_words))


def mixed(n_rows: int, n_columns: int) -> pd.DataFrame:
    """Return a table of skewed numbers, counts and labels that depend on five clusters."""
    rng = np.random.default_rng(0)
    cluster, columns = rng.integers(5, size=n_rows), {}
    for i in range(n_columns):
        x = rng.normal(size=5)[cluster] + rng.normal(size=n_rows)
        labels = pd.Categorical.from_codes(np.digitize(x, [-1, 0, 1]), list("abcd"))
        columns[f"x{i}"] = [np.exp(x), rng.poisson(np.exp(x / 2)), labels][i % 3]
    return pd.DataFrame(columns)
