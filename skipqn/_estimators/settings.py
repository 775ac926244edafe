"""An estimator's parameters, checked and read once at the start of a call."""

import copy
from dataclasses import dataclass
from typing import Any

from .._training.settings import TrainingSettings
from .._training.solvers.solver import Solver
from .fitted_model import Shape
from .validation import unless_auto


@dataclass(frozen=True)
class Settings:
    """The parameters of these names.

    Attributes
    ----------
    validation_fraction : float or None
        None without early stopping.
    """

    shape: Shape
    missing: str
    finds_relations: bool
    feature_range: Any
    training: TrainingSettings
    validation_fraction: float | None
    device: str | None
    random_state: Any

    @classmethod
    def of(cls, parameters: dict[str, Any], solver: Solver) -> "Settings":
        training = TrainingSettings(
            solver,
            alpha=unless_auto(parameters["alpha"]),
            l1_ratio=unless_auto(parameters["l1_ratio"]),
            sparsity=parameters["sparsity"],
            n_iter=unless_auto(parameters["n_iter"]),
            batch_size=parameters["batch_size"],
            max_time=parameters["max_time"],
            expectation=parameters["expectation"],
            n_gibbs_steps=unless_auto(parameters["n_gibbs_steps"]),
            completion=parameters.get("completion", "mean"),
            persistent=parameters.get("persistent", True),
        )
        return cls(
            Shape(*(copy.copy(parameters[name]) for name in Shape._fields)),
            parameters["missing"],
            parameters["relations"] is not None,
            parameters["feature_range"],
            training,
            parameters["validation_fraction"] if parameters["early_stopping"] else None,
            parameters["device"],
            parameters["random_state"],
        )
