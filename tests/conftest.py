import pytest
from hypothesis import settings
from sklearn.datasets import load_digits

from skipqn import CDRBM, HFRBM, IPQNRBM, IPRBM

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(params=[IPQNRBM, IPRBM, HFRBM, CDRBM])
def RBM(request):
    return request.param


@pytest.fixture
def digits():
    return load_digits(return_X_y=True)


@pytest.fixture
def bits(digits):
    return (digits[0] > 8).astype(float)
