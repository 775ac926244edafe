"""Restricted Boltzmann machines for scikit-learn, with no learning rate and a true likelihood."""

from ._estimators.rbms.cd import CDRBM
from ._estimators.rbms.hf import HFRBM
from ._estimators.rbms.ip import IPRBM
from ._estimators.rbms.ipqn import IPQNRBM
from ._inference.log_z.partition import LogPartition
from ._jobs.classifier import RBMClassifier
from ._jobs.features import RBMFeatures
from ._jobs.imputer import RBMImputer
from ._jobs.outliers.detector import RBMOutlierDetector
from ._jobs.regressor import RBMRegressor

__version__ = "0.2.0"
__all__ = [
    "CDRBM",
    "HFRBM",
    "IPQNRBM",
    "IPRBM",
    "LogPartition",
    "RBMClassifier",
    "RBMFeatures",
    "RBMImputer",
    "RBMOutlierDetector",
    "RBMRegressor",
]

# Pickles name a class by its module, so that name must outlive any change of layout.
for _name in __all__:
    globals()[_name].__module__ = __name__
