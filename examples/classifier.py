"""Classify digits from 100 labels, with and without the other rows as unlabelled data."""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

from skipqn import IPQNRBM, RBMClassifier

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=500, random_state=0)
few = slice(100)
partial = np.full(len(y_train), -1)
partial[few] = y_train[few]

baseline = LogisticRegression(max_iter=1000)
rbm = RBMClassifier(IPQNRBM(100, sparsity="auto", n_iter=20), unlabeled=-1, random_state=0)
for name, model, rows, labels in [
    ("logistic regression, 100 labels", baseline, X_train[few], y_train[few]),
    ("RBM, 100 labels", rbm, X_train[few], y_train[few]),
    ("RBM, 100 labels and all rows", rbm, X_train, partial),
    ("RBM, all labels", rbm, X_train, y_train),
]:
    print(f"{name:32} accuracy {model.fit(rows, labels).score(X_test, y_test):.3f}")
