"""Features before a classifier, and a true likelihood, beside scikit-learn's BernoulliRBM."""

import time

from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.neural_network import BernoulliRBM
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skipqn import IPQNRBM
from skipqn.metrics import log_likelihood

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X / 16, y, train_size=1000, random_state=0)

recipe = {"sparsity": "auto", "feature_temperature": "auto"}
models = {
    "IPQNRBM, for features": IPQNRBM(100, **recipe, random_state=0),
    "IPQNRBM": IPQNRBM(100, random_state=0),
    "BernoulliRBM": BernoulliRBM(100, random_state=0),
    "BernoulliRBM, tuned": BernoulliRBM(100, learning_rate=0.06, n_iter=100, random_state=0),
}
print("Digits: a logistic regression on 100 features. The first run also compiles code.")
print(f"{'':22} accuracy  log-likelihood  seconds")
IPQNRBM(100, n_iter=10).fit(X_train)  # keeps compilation out of the times below
for name, rbm in models.items():
    start = time.perf_counter()
    pipeline = make_pipeline(rbm, StandardScaler(), LogisticRegression(max_iter=2000))
    pipeline.fit(X_train, y_train)
    seconds = time.perf_counter() - start
    accuracy = pipeline.score(X_test, y_test)
    print(f"{name:22} {accuracy:8.3f} {log_likelihood(rbm, X_test):15.2f} {seconds:8.1f}")
