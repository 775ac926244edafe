"""Whether a column's units change a result, and whether raw samples give themselves away."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from skipqn import IPQNRBM

from . import frames
from .harness import Options, thousandths

MAX_ROWS = 3000
# Boosted trees take no more labels than this in a column, so text with more is left out.
MAX_LABELS = 255


def _rows(folder: Path, name: str) -> pd.DataFrame:
    return pd.read_csv(folder / "wide" / f"{name}.csv.gz").drop_duplicates(ignore_index=True)


def _halves(rows: pd.DataFrame, train_share: float) -> list[pd.DataFrame]:
    n_train = min(MAX_ROWS, int(train_share * len(rows)))
    n_test = min(MAX_ROWS, len(rows) - n_train)
    return train_test_split(rows, train_size=n_train, test_size=n_test, random_state=0)


def _errors(X: pd.DataFrame, X_test: pd.DataFrame, y: np.ndarray, y_test: np.ndarray) -> list:
    """Return the errors of a ridge regression on the features, and of imputed numbers."""
    rbm = IPQNRBM(random_state=0).fit(X)
    ridge = RidgeCV(np.logspace(-3, 4, 15)).fit(rbm.transform(X), y)
    of_features = np.sqrt(np.mean((ridge.predict(rbm.transform(X_test)) - y_test) ** 2) / y.var())
    rows = X_test.head(300)
    is_hidden = np.random.default_rng(0).random(rows.shape) < 0.2
    numbers = X.select_dtypes("number").columns
    wrong = rbm.impute(rows.mask(is_hidden)).where(is_hidden)[numbers] - rows[numbers]
    deviations = X[numbers].std()
    return [of_features, ((wrong**2).mean() ** 0.5 / deviations)[deviations > 0].mean()]


def _units(options: Options, name: str, is_class: bool) -> list:
    """Return both errors as the table is, and then after min-max scaling of its numbers."""
    rows = _rows(options.data, name)
    target = rows.pop(rows.columns[-1])
    target = pd.get_dummies(target, dtype=float) if is_class else target
    numbers = rows.select_dtypes("number").columns
    parts = _halves(rows.astype(dict.fromkeys(numbers, float)), 0.7)
    targets = [target.loc[part.index].to_numpy() for part in parts]
    plain = _errors(*parts, *targets)
    scaler = MinMaxScaler().fit(parts[0][numbers])
    for part in parts:
        part[numbers] = scaler.transform(part[numbers])
    return plain + _errors(*parts, *targets)


def _by_trees(train: pd.DataFrame, size: int) -> pd.DataFrame:
    """Sequential trees, as in synthpop: each cell comes from a training row in the same leaf."""
    rng = np.random.default_rng(0)
    labels = frames.label_columns(train)
    X = train.assign(**{c: pd.factorize(train[c], sort=True)[0] for c in labels}).to_numpy(float)
    donors = [rng.integers(len(X), size=size)]
    for j, name in list(enumerate(train))[1:]:
        tree = DecisionTreeClassifier if name in labels else DecisionTreeRegressor
        tree = tree(min_samples_leaf=5, random_state=0).fit(X[:, :j], X[:, j])
        members = train.groupby(tree.apply(X[:, :j])).indices
        leaves = tree.apply(np.column_stack([X[rows, k] for k, rows in enumerate(donors)]))
        donors.append(np.array([rng.choice(members[leaf]) for leaf in leaves]))
    return pd.DataFrame(
        {c: train[c].to_numpy()[rows] for c, rows in zip(train, donors, strict=True)}
    )


def _samples(options: Options, name: str) -> list:
    rows = _rows(options.data, name).dropna()
    text = rows.select_dtypes(exclude="number").nunique()
    train, test = _halves(rows.drop(columns=text.index[text > MAX_LABELS]), 0.5)
    ours = IPQNRBM(random_state=0).set_output(transform="pandas").fit(train).sample(len(test))
    return [frames.detection(test, fake) for fake in (ours, _by_trees(train, len(test)))]


def _text(options: Options, weighting: str) -> float:
    rows = pd.read_csv(options.data / "reuters_r8.csv.gz")
    train, test = (rows[rows["split"] == split] for split in ("train", "test"))
    words = (TfidfVectorizer if weighting == "TF-IDF" else CountVectorizer)(max_features=2000)
    model = make_pipeline(words, IPQNRBM(random_state=0), frames.logistic())
    predicted = model.fit(train["text"], train["label"]).predict(test["text"])
    return 100 * np.mean(predicted != test["label"])


def run(options: Options) -> None:
    warnings.filterwarnings("ignore", "In column")
    tasks = pd.read_csv(options.data / "wide" / "index.csv", index_col="name")["task"]
    tables = {name: _rows(options.data, name) for name in options.chosen(tasks.index)}
    rows = []
    for name, table in tables.items():
        if not table.iloc[:, :-1].select_dtypes("number").empty:
            errors = options.stage(_units, name, tasks[name] == "classification")
            changes = [f"{errors[i + 2] / errors[i] - 1:+.1%}" for i in (0, 1)]
            rows.append([name, *thousandths(errors[:2]), *changes])
    header = ["Table", "Features' error", "Imputation's", "Change in the first", "In the second"]
    options.table("units", header, rows)
    large = [name for name, table in tables.items() if len(table.dropna()) >= 1000]
    aucs = {name: options.stage(_samples, name) for name in large}
    if aucs:
        aucs["mean"] = np.mean(list(aucs.values()), axis=0)
    rows = [[name, *thousandths(pair)] for name, pair in aucs.items()]
    options.table("raw_samples", ["Table", "Detection AUC", "Of sequential trees"], rows)
    rows = [[name, options.stage(_text, name)] for name in options.chosen(["counts", "TF-IDF"])]
    options.table("text", ["Words", "Error, %"], rows)
