"""One model of a table with text, numbers and gaps: features, an imputation and new rows."""

from pathlib import Path

import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from skipqn import IPQNRBM, RBMFeatures

penguins = pd.read_csv(Path(__file__).parent / "data" / "penguins.csv")
X, y = penguins.drop(columns="species"), penguins["species"]


def show(title, rows):
    print(f"\n{title}\n{rows.round(1).to_string(index=False)}")


features = RBMFeatures(random_state=0)
pipeline = make_pipeline(features, LogisticRegression(max_iter=1000)).fit(X[:250], y[:250])
print("Palmer penguins (Horst, Hill and Gorman), as read from the file")
print(f"Accuracy of the species, from features: {pipeline.score(X[250:], y[250:]):.3f}")

rbm = IPQNRBM(random_state=0).fit(penguins)
gaps = penguins[penguins.isna().any(axis=1)].head(5)
show("Rows with missing cells", gaps)
show("The same rows, filled", rbm.impute(gaps))
show("New rows", rbm.sample(5))
