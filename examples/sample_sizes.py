"""Which trainer is best for the number of rows that you have?"""

from sklearn.datasets import load_digits
from sklearn.neural_network import BernoulliRBM

from skipqn import CDRBM, IPQNRBM
from skipqn.model_selection import compare_sample_sizes

estimators = {
    "IPQNRBM": IPQNRBM(12),
    "CDRBM": CDRBM(12),
    "BernoulliRBM": BernoulliRBM(12, learning_rate=0.03, n_iter=30),
}
X = load_digits().data > 8
result = compare_sample_sizes(estimators, X, train_sizes=[100, 1000], cv=3, random_state=0)
print(result)
result.plot().figure.savefig("sample_sizes.png")
