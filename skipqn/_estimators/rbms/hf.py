"""The HFRBM estimator."""

from collections.abc import Mapping
from typing import Any

from ..._training.solvers.hf import HF
from ..base import BaseRBM
from ..validation import unless_auto
from .docstrings import documented


@documented
class HFRBM(BaseRBM):
    """Restricted Boltzmann machine, trained by Hessian-free optimisation of the likelihood.

    The likelihood's Hessian is indefinite, so conjugate gradients stop at negative curvature, and
    the damping adapts to how well each step was predicted.
    """

    def __init__(
        self,
        n_components: int = 256,
        *,
        visible: str | Mapping[Any, str] = "auto",
        hidden: str | Mapping[str, float] = "binary",
        missing: str = "marginalize",
        relations: str | None = "auto",
        alpha: float | str = "auto",
        l1_ratio: float | str = "auto",
        sparsity: float | str | None = None,
        feature_temperature: float | str = 1.0,
        n_iter: int | str = "auto",
        batch_size: int | str | None = "auto",
        max_time: float | None = None,
        max_cg_iter: int | str = "auto",
        tol: float = 0.1,
        expectation: str = "auto",
        n_gibbs_steps: int | str = "auto",
        feature_range: Any = None,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 10,
        warm_start: bool = False,
        device: str | None = None,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.visible = visible
        self.hidden = hidden
        self.missing = missing
        self.relations = relations
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.sparsity = sparsity
        self.feature_temperature = feature_temperature
        self.n_iter = n_iter
        self.batch_size = batch_size
        self.max_time = max_time
        self.max_cg_iter = max_cg_iter
        self.tol = tol
        self.expectation = expectation
        self.n_gibbs_steps = n_gibbs_steps
        self.feature_range = feature_range
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.warm_start = warm_start
        self.device = device
        self.verbose = verbose
        self.random_state = random_state

    def _solver(self) -> HF:
        return HF(unless_auto(self.max_cg_iter), self.tol)
