"""Other libraries' trainers. Each yields its weights whenever its training time passes a mark."""

import time
import typing
from collections.abc import Callable, Iterator

import numpy as np
from sklearn.neural_network import BernoulliRBM

from .evaluator import Weights

Trainer = tuple[Callable[[], None], Callable[[], tuple]]
"""A function that trains a little more, and one that returns the weights."""


def bernoulli(X: np.ndarray, n_hidden: int, seed: int, rate: float, batch: int) -> Trainer:
    model = BernoulliRBM(n_hidden, learning_rate=rate, batch_size=batch, random_state=seed)
    rng = np.random.default_rng(seed)

    def advance() -> None:
        # The first call makes the attributes. Later ones skip input checks, as `fit` does.
        rows = X[rng.integers(len(X), size=batch)]
        model._fit(rows, model.random_state_) if hasattr(
            model, "components_"
        ) else model.partial_fit(rows)

    return advance, lambda: Weights.of(model)


def rbms(
    X: np.ndarray, n_hidden: int, seed: int, rate: float, batch: int, sweeps: int = 1
) -> Trainer:
    """Centred persistent CD: the calls of `rbms.training.pcd.train`, without its files and logs."""
    import torch
    import typing_extensions

    typing.override = typing_extensions.override  # rbms expects Python 3.12
    from rbms.bernoulli_bernoulli.classes import BBRBM
    from rbms.sampler.pcd import PCD

    torch.manual_seed(seed)
    data, ones = torch.from_numpy(X), torch.ones(batch)
    model = BBRBM.init_parameters(n_hidden, type("Rows", (), {"data": data}), "cpu", torch.float32)
    sampler = PCD(model, model.init_chains(batch), sweeps)
    for parameter in model.parameters():
        parameter.grad = torch.zeros_like(parameter)
    optimizer = torch.optim.SGD(model.parameters(), lr=rate, maximize=True)

    def advance() -> None:
        rows = data[torch.randint(len(data), (batch,))]
        optimizer.zero_grad(set_to_none=False)
        completed = model.init_chains(batch, weights=ones, start_v=rows)
        model.compute_gradient(data=completed, chains=sampler.get_conf_grad(rows), centered=True)
        optimizer.step()

    return advance, lambda: (model.weight_matrix.T, model.vbias, model.hbias)


def learnergy(X: np.ndarray, n_hidden: int, seed: int, rate: float, batch: int) -> Trainer:
    import logging

    import torch
    from learnergy.models.bernoulli import RBM

    logging.disable(logging.INFO)
    torch.manual_seed(seed)
    data, model = torch.from_numpy(X), RBM(X.shape[1], n_hidden, learning_rate=rate, momentum=0.5)

    def advance() -> None:
        rows = data[torch.randint(len(data), (20 * batch,))]
        model.fit(torch.utils.data.TensorDataset(rows, rows[:, 0]), batch_size=batch, epochs=1)

    return advance, lambda: (model.W.detach().T, model.a.detach(), model.b.detach())


def run(trainer: Trainer, marks: list[float]) -> Iterator[tuple[float, Weights]]:
    advance, weights = trainer
    spent = 0.0
    for mark in marks:
        start = time.perf_counter() - spent
        while (spent := time.perf_counter() - start) < mark:
            advance()
        yield spent, Weights(*(np.asarray(x).copy() for x in weights()))


PEERS = {"rbms": rbms, "learnergy": learnergy, "BernoulliRBM": bernoulli}
