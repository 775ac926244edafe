"""Predict the ratings that users have not given, and recommend the items with the highest."""

import numpy as np
from matplotlib import pyplot as plt

from skipqn import IPQNRBM

# Generated stars: each item has a quality, and suits some of two tastes.
rng, n_users, n_items = np.random.default_rng(0), 1000, 40
tastes, styles = rng.normal(size=(n_users, 2)), rng.normal(size=(2, n_items))
liking = 3 + 0.4 * rng.normal(size=n_items) + 0.7 * tastes @ styles
stars = np.rint(liking + 0.4 * rng.normal(size=liking.shape)).clip(1, 5)
is_unrated = rng.random(stars.shape) < 0.8
ratings = np.where(is_unrated, np.nan, stars)

predicted = IPQNRBM(10, random_state=0).fit(ratings).impute(ratings)

item_means = np.broadcast_to(np.nanmean(ratings, axis=0), stars.shape)
for name, guess in ("item means", item_means), ("RBM", predicted):
    error = np.sqrt(np.mean((guess - stars)[is_unrated] ** 2))
    best = np.where(is_unrated, guess, -np.inf).argmax(axis=1)
    liked = stars[np.arange(n_users), best].mean()
    print(f"{name:10}  RMSE {error:.2f}; users would give its first choice {liked:.2f} stars")

# Sorting users and items by taste shows the pattern.
users, items = np.argsort(np.arctan2(*tastes[:80].T)), np.argsort(np.arctan2(*styles))
figure, axes = plt.subplots(1, 3, figsize=(9, 3.2), sharey=True, layout="constrained")
panels = {"Given": ratings, "Predicted": predicted, "True": stars}
for ax, (title, table) in zip(axes, panels.items(), strict=True):
    image = ax.imshow(table[users][:, items], vmin=1, vmax=5, aspect="auto", interpolation="none")
    ax.set(title=title, xlabel="item")
axes[0].set_ylabel("user")
figure.colorbar(image, label="stars")
figure.savefig("recommendation.png", dpi=90)
