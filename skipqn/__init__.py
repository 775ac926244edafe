"""Restricted Boltzmann machines for scikit-learn, with no learning rate and a true likelihood."""

from ._estimators.cd import CDRBM
from ._estimators.hf import HFRBM
from ._estimators.ip import IPRBM
from ._estimators.ipqn import IPQNRBM
from ._inference.partition import LogPartition

__version__ = "0.1.0"
__all__ = ["CDRBM", "HFRBM", "IPQNRBM", "IPRBM", "LogPartition"]

# Pickles name a class by its module, so that name must outlive any change of layout.
for _class in (CDRBM, HFRBM, IPQNRBM, IPRBM, LogPartition):
    _class.__module__ = __name__
