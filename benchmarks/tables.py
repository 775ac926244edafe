"""Features and synthetic rows of mixed tables, at the defaults."""

import numpy as np
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import make_pipeline

from skipqn import IPQNRBM

from . import data, frames
from .harness import Options, thousandths, timed


def _features(options: Options, name: str) -> list:
    (X, y), test = ((t.iloc[:, :-1], t.iloc[:, -1]) for t in data.table(options.data, name))
    recipe = {"sparsity": "auto", "feature_temperature": "auto"}
    firsts = frames.one_hot(X), IPQNRBM(random_state=0), IPQNRBM(random_state=0, **recipe)
    return [
        frames.auc(make_pipeline(first, frames.logistic()).fit(X, y), *test) for first in firsts
    ]


def _samples(options: Options, name: str) -> list:
    train, test = data.table(options.data, name)
    model, seconds = timed(IPQNRBM(random_state=0).fit, train)
    fake, size = model.sample(min(12_000, len(test))), min(len(train), len(test))
    encode = frames.one_hot(train).fit(train).transform
    near = [
        NearestNeighbors(n_neighbors=1)
        .fit(encode(real.sample(size, random_state=0)))
        .kneighbors(encode(fake.head(3000)))[0]
        for real in (train, test)
    ]
    nearer = np.mean(np.sign(near[1] - near[0])) / 2 + 0.5
    return [*thousandths([frames.detection(test, fake), nearer]), seconds]


def run(options: Options) -> None:
    names = options.chosen(data.TABLES, 2)
    IPQNRBM(n_iter=50).fit(data.table(options.data, names[0])[0][:1000])  # this loads the kernels
    samples = [[name, *options.stage(_samples, name)] for name in names]
    options.table(
        "samples", ["Table", "Detection AUC", "Share nearer to a training row", "Fit, s"], samples
    )
    aucs = options.stages(_features, [(name,) for name in names])
    rows = [[name, *thousandths(row)] for name, row in zip(names, aucs, strict=True)]
    options.table(
        "table_features", ["Table", "One-hot columns", "Default features", "The recipe"], rows
    )
