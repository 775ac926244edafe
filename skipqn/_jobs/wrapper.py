"""What the estimators that wrap an RBM share."""

from typing import Any

from sklearn.base import BaseEstimator, clone
from sklearn.utils import Tags

from .._estimators import saving
from .._estimators.base import BaseRBM
from .._estimators.rbms.ipqn import IPQNRBM

# Release 0.2.0 saved these estimators with no version.
_UNMARKED_VERSION = 2


class Wrapper(BaseEstimator):
    """Its state holds only RBMs, NumPy arrays and plain values, so that it is saved as it is."""

    estimator: Any
    random_state: Any
    estimator_: Any

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def _new_rbm(self) -> BaseRBM:
        if not isinstance(self.estimator, BaseRBM | None):
            raise TypeError(f"estimator must be one of skipqn's RBMs. Got {self.estimator!r}.")
        rbm = IPQNRBM() if self.estimator is None else clone(self.estimator)
        return rbm if self.random_state is None else rbm.set_params(random_state=self.random_state)

    def _adopt(self, rbm: BaseRBM) -> None:
        """Take a fitted RBM, and the column names that it has recorded."""
        self.__dict__.pop("feature_names_in_", None)
        known = vars(rbm)
        self.__dict__.update(
            {k: known[k] for k in ("n_features_in_", "feature_names_in_") if k in known}
        )
        self.estimator_ = rbm

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_format_version": saving.FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        version = state.pop("_format_version", _UNMARKED_VERSION)
        if version > saving.FORMAT_VERSION:
            raise ValueError(
                f"This model was saved in format {version}, and this release of skipqn reads "
                f"formats up to {saving.FORMAT_VERSION}. Upgrade skipqn."
            )
        super().__setstate__(state)
