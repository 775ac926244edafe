"""Other libraries' trainers, each as a function that takes steps and one that gives the weights."""

import time
import typing
from collections.abc import Callable

import numpy as np
from sklearn.neural_network import BernoulliRBM

from .evaluator import Weights

Trainer = tuple[Callable[[float], None], Callable[[], tuple]]
"""A function that trains a little more at a given rate, and one that returns the weights."""


def bernoulli(X: np.ndarray, n_hidden: int, seed: int, device: str, batch: int) -> Trainer:
    model, rng = (
        BernoulliRBM(n_hidden, batch_size=batch, random_state=seed),
        np.random.default_rng(seed),
    )

    def advance(rate: float) -> None:
        # The first call makes the attributes. Later ones skip input checks, as `fit` does.
        model.learning_rate, rows = rate, X[rng.integers(len(X), size=batch)]
        if hasattr(model, "components_"):
            model._fit(rows, model.random_state_)
        else:
            model.partial_fit(rows)

    return advance, lambda: Weights.of(model)


def rbms(X: np.ndarray, n_hidden: int, seed: int, device: str, batch: int, sweeps: int) -> Trainer:
    """Centred persistent CD: the calls of `rbms.training.pcd.train`, without its files and logs."""
    import torch
    import typing_extensions

    typing.override = typing_extensions.override  # rbms expects Python 3.12
    from rbms.bernoulli_bernoulli.classes import BBRBM
    from rbms.sampler.pcd import PCD

    torch.manual_seed(seed)
    data, ones = torch.from_numpy(X).to(device), torch.ones(batch, device=device)
    model = BBRBM.init_parameters(n_hidden, type("Rows", (), {"data": data}), device, torch.float32)
    sampler = PCD(model, model.init_chains(batch), sweeps)
    for parameter in model.parameters():
        parameter.grad = torch.zeros_like(parameter)
    optimizer = torch.optim.SGD(model.parameters(), maximize=True)

    def advance(rate: float) -> None:
        rows = data[torch.randint(len(data), (batch,), device=device)]
        optimizer.param_groups[0]["lr"] = rate
        optimizer.zero_grad(set_to_none=False)
        completed = model.init_chains(batch, weights=ones, start_v=rows)
        model.compute_gradient(data=completed, chains=sampler.get_conf_grad(rows), centered=True)
        optimizer.step()

    return advance, lambda: (model.weight_matrix.T.cpu(), model.vbias.cpu(), model.hbias.cpu())


def learnergy(
    X: np.ndarray, n_hidden: int, seed: int, device: str, batch: int, sweeps: int
) -> Trainer:
    import logging

    import torch
    from learnergy.models.bernoulli import RBM

    logging.disable(logging.INFO)
    torch.manual_seed(seed)
    data, model = torch.from_numpy(X), RBM(X.shape[1], n_hidden, steps=sweeps, momentum=0.5)

    def advance(rate: float) -> None:
        model.optimizer.param_groups[0]["lr"] = rate
        rows = data[torch.randint(len(data), (10 * batch,))]
        model.fit(torch.utils.data.TensorDataset(rows, rows[:, 0]), batch_size=batch, epochs=1)

    return advance, lambda: (model.W.detach().T, model.a.detach(), model.b.detach())


def run(trainer: Trainer, rate: float, seconds: float) -> tuple[float, Weights]:
    """Train for so long, with a rate that falls linearly to 0."""
    (advance, weights), start = trainer, time.perf_counter()
    while (spent := time.perf_counter() - start) < seconds:
        advance(rate * (1 - spent / seconds))
    return spent, Weights(*(np.asarray(x).copy() for x in weights()))


PEERS = {"rbms": rbms, "learnergy": learnergy, "BernoulliRBM": bernoulli}
