"""Public data sets, read from a folder. docs/benchmarks.md says where each comes from."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

TWENTY = [
    *("nltcs", "msnbc", "kdd", "plants", "baudio", "bnetflix"),
    *("accidents", "dna", "msweb", "cr52", "bbc", "ad"),
]
OTHERS = ["mushrooms", "ocr_letters", "nips", "caltech101_silhouettes"]


class Split(NamedTuple):
    train: np.ndarray
    valid: np.ndarray
    test: np.ndarray


@cache
def arrays(folder: Path, name: str) -> dict[str, np.ndarray]:
    if (folder / name).is_dir():  # the "twenty datasets", as published
        paths = {part: folder / name / f"{name}.{part}.data" for part in ("train", "valid", "test")}
        return {f"X_{k}": np.loadtxt(path, np.uint8, delimiter=",") for k, path in paths.items()}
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
    return Split(*(arrays(folder, name)[key] for key in ("X_train", "X_valid", "X_test")))


def independent_columns(train: np.ndarray, test: np.ndarray) -> float:
    p = (train.sum(axis=0) + 0.5) / (len(train) + 1)
    return float(test.mean(axis=0) @ np.log(p) + (1 - test.mean(axis=0)) @ np.log(1 - p))
