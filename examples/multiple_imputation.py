"""Estimate a mean, with its error, when heavy penguins are the ones that were seldom weighed."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib import pyplot as plt

from skipqn import IPQNRBM

penguins = pd.read_csv(Path(__file__).parent / "data" / "penguins.csv").dropna()
rng, mass = np.random.default_rng(0), penguins["body_mass_g"]
is_hidden = rng.random(len(mass)) < np.where(penguins["flipper_length_mm"] > 205, 0.7, 0.1)
X = penguins.assign(body_mass_g=mass.mask(is_hidden))

# Each table's model is fitted to a bootstrap sample, so the draws carry its uncertainty too.
tables = []
for seed in range(5):
    weights = np.bincount(rng.integers(len(X), size=len(X)), minlength=len(X))
    rbm = IPQNRBM(32, random_state=seed).fit(X, sample_weight=weights)
    tables.append(rbm.impute(X, draw=True))

# Rubin's rules: add the variance between the tables' estimates to that within each.
masses = np.array([table["body_mass_g"] for table in tables])
within = masses.var(axis=1, ddof=1).mean() / len(X)
between = masses.mean(axis=1).var(ddof=1)
error = np.sqrt(within + (1 + 1 / len(tables)) * between)
print(f"Mean mass of all penguins:   {mass.mean():.1f} g")
print(f"Of those that were weighed:  {X['body_mass_g'].mean():.1f} g")
print(f"By multiple imputation:      {masses.mean():.1f} g, with a standard error of {error:.1f}")

figure, axes = plt.subplots(1, 3, figsize=(9, 3), sharex=True, sharey=True, layout="constrained")
panels = {"Hidden values": penguins, "Means": rbm.impute(X), "One draw": tables[0]}
for ax, (title, table) in zip(axes, panels.items(), strict=True):
    for rows, colour in (~is_hidden, "lightgrey"), (is_hidden, "tab:blue"):
        ax.scatter("flipper_length_mm", "body_mass_g", data=table[rows], s=10, color=colour)
    ax.set(title=title, xlabel="flipper length (mm)")
axes[0].set_ylabel("body mass (g)")
axes[0].legend(["weighed", "not weighed"])
figure.savefig("multiple_imputation.png", dpi=90)
