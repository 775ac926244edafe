"""Draw new rows, check them against the real ones, and draw rows with some cells given."""

from pathlib import Path

import pandas as pd
from matplotlib import pyplot as plt

from skipqn import IPQNRBM
from skipqn.metrics import compare_samples
from skipqn.plotting import plot_comparison

penguins = pd.read_csv(Path(__file__).parent / "data" / "penguins.csv")
rbm = IPQNRBM(random_state=0).fit(penguins)

samples = rbm.sample(1000)
comparison = compare_samples(penguins, samples)
for name in "marginal_error", "pair_error", "distance_ratio", "copy_share":
    print(f"{name:15} {comparison[name]:.3f}")
plot_comparison(penguins, samples).savefig("comparison.png", dpi=80)

figure, axes = plt.subplots(1, 2, figsize=(9, 3.4), sharex=True, sharey=True, layout="constrained")
for species, real in penguins[penguins["sex"] == "female"].groupby("species"):
    drawn = rbm.sample(len(real), given={"species": species, "sex": "female"})
    for ax, rows in zip(axes, [real, drawn], strict=True):
        ax.scatter("bill_length_mm", "bill_depth_mm", data=rows, s=12, label=species)
for ax, title in zip(axes, ["Real females", "Drawn, given species and sex"], strict=True):
    ax.set(title=title, xlabel="bill length (mm)")
axes[0].set_ylabel("bill depth (mm)")
axes[0].legend()
figure.savefig("synthetic_rows.png", dpi=90)
