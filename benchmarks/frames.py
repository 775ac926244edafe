"""The usual ways to prepare and to judge mixed tables."""

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import OneHotEncoder, StandardScaler


def label_columns(table: pd.DataFrame) -> list[str]:
    """Return the columns of text, and those with two values."""
    numbers = table.select_dtypes("number").nunique() > 2
    return [name for name in table if not numbers.get(name, False)]


def one_hot(table: pd.DataFrame) -> ColumnTransformer:
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return ColumnTransformer(
        [("labels", encoder, label_columns(table))], remainder=StandardScaler()
    )


def logistic() -> LogisticRegressionCV:
    return LogisticRegressionCV(
        Cs=[0.1, 1, 10],
        l1_ratios=[0],
        cv=3,
        scoring="neg_log_loss",
        max_iter=500,
        use_legacy_attributes=False,
    )


def auc(model, X: pd.DataFrame, y: np.ndarray) -> float:
    p = model.predict_proba(X)
    return roc_auc_score(y, p if p.shape[1] > 2 else p[:, 1], multi_class="ovr")


def detection(real: pd.DataFrame, fake: pd.DataFrame) -> float:
    """Return the AUC with which boosted trees tell synthetic rows from as many real ones."""
    size = min(12_000, len(real), len(fake))
    X = pd.concat([real.sample(size, random_state=0), fake.head(size)], ignore_index=True)
    X = X.astype(dict.fromkeys(label_columns(real), "category"))
    X, X_test, y, y_test = train_test_split(X, X.index >= size, test_size=1 / 3, random_state=0)
    return auc(
        HistGradientBoostingClassifier(early_stopping=False, random_state=0).fit(X, y),
        X_test,
        y_test,
    )


class Gaps:
    """A complete table, and a copy `table` from which a fifth of the cells are hidden."""

    def __init__(self, complete: pd.DataFrame) -> None:
        self._labels = label_columns(complete)
        self._numbers = complete.columns.drop(self._labels)
        self._truth = complete.astype(dict.fromkeys(self._numbers, float))
        is_hidden = np.random.default_rng(0).random(complete.shape) < 0.2
        self.table = self._truth.astype(dict.fromkeys(self._labels, "category")).mask(is_hidden)

    def errors(self, filled: pd.DataFrame) -> list[float]:
        """Return the RMSE over the deviation for numbers, and the share of wrong labels."""
        truth, is_hidden = self._truth[: len(filled)], self.table[: len(filled)].isna()
        filled, numbers, labels = filled.astype(truth.dtypes), self._numbers, self._labels
        squares = ((filled[numbers] - truth[numbers]) ** 2).where(is_hidden).mean()
        wrong = (filled[labels] != truth[labels]).astype(float).where(is_hidden)
        return [(squares**0.5 / truth[numbers].std()).mean(), wrong.mean().mean()]
