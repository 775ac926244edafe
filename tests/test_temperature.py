"""A low temperature raises the density of numbers to a power."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

from skipqn import IPQNRBM


def fitted(X, **options):
    return IPQNRBM(3, n_iter=10, random_state=0, **options).fit(X)


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_known_densities_narrow_as_they_should(unit):
    rng = np.random.default_rng(0)
    X = np.c_[rng.exponential(size=6000), rng.random(6000), rng.normal(size=6000)]
    rows = fitted(unit * X).sample(4000, temperature=1 / 4) / unit
    assert_allclose([rows[:, 0].mean(), *rows[:, 1:].std(axis=0)], [0.25, 12**-0.5, 0.5], rtol=0.15)


@pytest.mark.parametrize("power", [2, 3])
def test_whole_numbers_with_a_heap_follow_the_models_own_probabilities(power):
    rng = np.random.default_rng(0)
    kind = rng.choice(["a", "b"], 3000)
    x = np.rint(rng.gamma(np.where(kind == "a", 3, 5), 40))
    x[:25] = 150
    model = fitted(pd.DataFrame({"kind": kind, "x": x}))
    values = np.arange(x.min(), x.max() + 1)
    p = softmax(power * model.score_samples(pd.DataFrame({"kind": "b", "x": values})))
    drawn = model.sample(8000, given={"kind": "b"}, temperature=1 / power)["x"].to_numpy()
    assert_allclose((drawn[:, None] <= values).mean(axis=0), p.cumsum(), atol=0.025)
    assert_allclose(np.mean(drawn == 150), p[values == 150], rtol=0.25)


def test_a_gap_competes_with_all_real_values_as_one():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 2))
    X[:600, 0] = np.nan
    model = fitted(X, missing="level")
    share = np.isnan(model.sample(4000, temperature=1 / 2)[:, 0]).mean()
    assert_allclose(share, 0.3**2 / (0.3**2 + 0.7**2), atol=0.04)
    assert np.isfinite(model.sample(100, temperature=1 / 32)).all()
