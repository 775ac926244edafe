"""Train on chunks as they arrive."""

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.utils import gen_batches

from skipqn import IPQNRBM

train, test = train_test_split(load_digits().data, random_state=0)
rbm = IPQNRBM(16, feature_range=(0, 16), random_state=0)
for n_passes in range(1, 11):
    for rows in gen_batches(len(train), 100):
        rbm.partial_fit(train[rows])
    print(f"pass {n_passes:2}: {rbm.score(test):.2f}")
print(f"fit:     {IPQNRBM(16, random_state=0).fit(train).score(test):.2f}")
