"""Anomaly detection: rows that a model of normal data finds unlikely."""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

from skipqn import IPQNRBM

X, y = load_digits(return_X_y=True)
X = X > 8
train, held_out = train_test_split(X[y != 4], random_state=0)
calibration, normal = np.array_split(held_out, 2)
odd = X[y == 4]

rbm = IPQNRBM(64, random_state=0).fit(train)
threshold = np.quantile(rbm.score_samples(calibration), 0.05)
scores = rbm.score_samples(np.vstack([normal, odd]))
is_odd = np.arange(len(scores)) >= len(normal)
flagged = scores < threshold
print(f"Flagged {flagged[is_odd].mean():.0%} of the unseen digit")
print(f"Flagged {flagged[~is_odd].mean():.0%} of the others")
print(f"Area under the ROC curve: {roc_auc_score(is_odd, -scores):.3f}")
