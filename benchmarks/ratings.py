"""MovieLens-100k: predicted ratings, and ranked films. A fifth of the ratings is for the test."""

import warnings

import numpy as np
from sklearn.linear_model import Ridge
from sklearn.metrics import ndcg_score, root_mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from skipqn import IPQNRBM

from .harness import Options, timed

SHAPE = 943, 1682


def _split(options: Options) -> list[np.ndarray]:
    """Return (user, film, rating) for tuning, for validation, for training and for the test."""
    triples = np.loadtxt(options.data / "ml-100k" / "u.data", int)[:, :3] - [1, 1, 0]
    u = np.random.default_rng(0).random(len(triples))
    return [triples[chosen] for chosen in (u < 0.72, (u >= 0.72) & (u < 0.8), u < 0.8, u >= 0.8)]


def _matrix(triples: np.ndarray) -> np.ndarray:
    X = np.full(SHAPE, np.nan)
    X[triples[:, 0], triples[:, 1]] = triples[:, 2]
    return X


def _biases(train: np.ndarray, test: np.ndarray, alpha: float) -> float:
    model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), Ridge(alpha)).fit(
        train[:, :2], train[:, 2]
    )
    return root_mean_squared_error(test[:, 2], model.predict(test[:, :2]))


def _rmse(options: Options, rows: str) -> list:
    *_, train, test = _split(options)
    turn = np.transpose if rows == "films" else np.asarray
    X, model = turn(_matrix(train)), IPQNRBM(n_iter=10 if options.quick else "auto", random_state=0)
    with warnings.catch_warnings(action="ignore"):  # films that nobody rated stay missing
        filled, seconds = timed(lambda: turn(model.fit(X).impute(X)))
    guesses = np.nan_to_num(filled[test[:, 0], test[:, 1]], nan=train[:, 2].mean())
    return [
        f"IPQNRBM, {rows} as rows",
        f"{root_mean_squared_error(test[:, 2], guesses):.3f}",
        seconds,
    ]


def _ndcg(train: np.ndarray, test: np.ndarray, scorer) -> float:
    seen, wanted = (~np.isnan(_matrix(triples)) * 1.0 for triples in (train, test))
    scores, has_test = scorer(seen) - 1e6 * seen, wanted.any(axis=1)
    return ndcg_score(wanted[has_test], scores[has_test], k=10, ignore_ties=True)


def _ease(penalty: float):
    """Steck's linear model (2019), which predicts each film from all others."""

    def scorer(X: np.ndarray) -> np.ndarray:
        precision = np.linalg.inv(X.T @ X + penalty * np.eye(X.shape[1]))
        return X - X @ (precision / np.diag(precision))

    return scorer


def _rbm(X: np.ndarray) -> np.ndarray:
    model = IPQNRBM(random_state=0).fit(X)
    return model.inverse_transform(model.transform(X))


def run(options: Options) -> None:
    tuning, valid, train, test = _split(options)
    alpha = min([1, 3, 10, 30], key=lambda a: _biases(tuning, valid, a))
    rows = [["user and film biases, tuned", f"{_biases(train, test, alpha):.3f}", ""]]
    rows += [options.stage(_rmse, kind) for kind in options.chosen(["users", "films"])]
    options.table("ratings", ["Model", "RMSE", "Seconds"], rows)
    penalty = max([100, 200, 400, 800], key=lambda p: _ndcg(tuning, valid, _ease(p)))
    scorers = {f"EASE, tuned: penalty {penalty}": _ease(penalty), "IPQNRBM": _rbm}
    options.table(
        "ranking",
        ["Model", "NDCG@10"],
        [[k, f"{_ndcg(train, test, s):.3f}"] for k, s in scorers.items()],
    )
