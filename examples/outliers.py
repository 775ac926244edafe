"""Find rows with a wrong cell, though each value is ordinary for its own column."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib import pyplot as plt

from skipqn import RBMOutlierDetector

penguins = pd.read_csv(Path(__file__).parent / "data" / "penguins.csv").dropna()
train, test = penguins[:250], penguins[250:].reset_index(drop=True)
gentoo, adelie = (test.index[test["species"] == name] for name in ("Gentoo", "Adelie"))
mistakes = [
    (gentoo[0], "island", "Dream"),
    (gentoo[1], "bill_depth_mm", 20.5),
    (adelie[0], "flipper_length_mm", 228.0),
    (adelie[1], "body_mass_g", 5900.0),
]
for row, column, value in mistakes:
    test.loc[row, column] = value
wrong = [row for row, _, _ in mistakes]

detector = RBMOutlierDetector(contamination=0.01, random_state=0).fit(train)
is_flagged = pd.Series(detector.predict(test) == -1)
print(f"Flagged {is_flagged[wrong].sum()} of the {len(wrong)} altered rows")
print(f"Flagged {is_flagged.drop(wrong).mean():.1%} of the others")

worst = np.argsort(detector.score_samples(test))[:8]
figure, ax = plt.subplots(figsize=(9, 3), layout="constrained")
image = ax.imshow(detector.explain(test)[worst], cmap="Oranges", vmin=0, alpha=0.7, aspect="auto")
for (i, j), cell in np.ndenumerate(test.loc[worst]):
    is_altered = (worst[i], test.columns[j], cell) in mistakes
    ax.text(j, i, cell, ha="center", va="center", weight="bold" if is_altered else "normal")
ax.set_xticks(range(test.shape[1]), [name.replace("_", "\n", 1) for name in test.columns])
ax.set(yticks=[], title="The eight oddest rows. Altered cells are bold.")
figure.colorbar(image, label="surprise")
figure.savefig("outliers.png", dpi=90)
