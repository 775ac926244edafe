"""Predict a skewed price from a raw table with a timestamp and gaps, beside boosted trees."""

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor

from skipqn import RBMRegressor

# Artificial taxi rides. They cost more at night and to the airport, and some have no distance.
rng = np.random.default_rng(0)
n = 2000
rides = pd.DataFrame(
    {
        "start": pd.Timestamp("2024") + pd.to_timedelta(rng.integers(500_000, size=n), "min"),
        "km": rng.lognormal(1.5, 0.7, n),
        "to": pd.Categorical(rng.choice(["centre", "suburb", "airport"], n)),
    }
)
rate = np.where(rides["start"].dt.hour < 6, 3, 2)
price = (4 + rate * rides["km"] + 10 * (rides["to"] == "airport")) * rng.lognormal(0, 0.1, n)
rides.loc[rng.random(n) < 0.03, "km"] = np.nan

with_hour = rides.assign(start=rides["start"].dt.hour)
for name, model, X in [
    ("boosted trees, given the hour", HistGradientBoostingRegressor(random_state=0), with_hour),
    ("RBMRegressor, on the raw table", RBMRegressor(random_state=0), rides),
]:
    score = model.fit(X[:1000], price[:1000]).score(X[1000:], price[1000:])
    print(f"{name:32} R2 {score:.3f}")
