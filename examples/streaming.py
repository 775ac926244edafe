"""Train on chunks as they arrive, here in the worst order: one digit after another."""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.utils import gen_batches

from skipqn import IPQNRBM

X, y = load_digits(return_X_y=True)
train, test, labels, _ = train_test_split(X > 8, y, random_state=0)
stream = train[np.argsort(labels)]

rbm = IPQNRBM(16, random_state=0)
for n_passes in range(1, 6):
    for rows in gen_batches(len(stream), 100):
        rbm.partial_fit(stream[rows])
    print(f"pass {n_passes}: held-out log-likelihood {rbm.score(test):.2f}")
print(f"fit:    held-out log-likelihood {IPQNRBM(16, random_state=0).fit(train).score(test):.2f}")
