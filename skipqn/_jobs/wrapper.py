"""What the estimators that wrap an RBM share."""

from typing import Any

from sklearn.base import BaseEstimator, clone
from sklearn.utils import Tags

from .._estimators.base import BaseRBM
from .._estimators.ipqn import IPQNRBM


class Wrapper(BaseEstimator):
    estimator: BaseRBM | None
    random_state: Any
    estimator_: BaseRBM

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def _new_rbm(self) -> BaseRBM:
        if not isinstance(self.estimator, BaseRBM | None):
            raise TypeError(f"estimator must be one of skipqn's RBMs. Got {self.estimator!r}.")
        rbm = IPQNRBM() if self.estimator is None else clone(self.estimator)
        return rbm if self.random_state is None else rbm.set_params(random_state=self.random_state)

    def _adopt(self, rbm: BaseRBM, described: Any = None) -> None:
        """Take a fitted RBM, and the column names that it, or `described`, has recorded."""
        self.__dict__.pop("feature_names_in_", None)
        known = vars(described or rbm)
        self.__dict__.update(
            {k: known[k] for k in ("n_features_in_", "feature_names_in_") if k in known}
        )
        self.estimator_ = rbm
