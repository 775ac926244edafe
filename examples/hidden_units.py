"""Compare types of hidden unit on strongly correlated numbers, by likelihood and by samples."""

from matplotlib import pyplot as plt
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

from skipqn import IPQNRBM

train, test = train_test_split(load_breast_cancer().data[:, :10], random_state=0)
rows = {"Real": train}
for hidden in "binary", "relu", "gaussian":
    rbm = IPQNRBM(10, hidden=hidden, random_state=0).fit(train)
    rows[f'hidden="{hidden}"'] = rbm.sample(len(train))
    print(f"{hidden:8}  held-out log-likelihood {rbm.score(test):.2f}")

figure, axes = plt.subplots(1, 4, figsize=(10, 2.8), sharex=True, sharey=True, layout="constrained")
for ax, (title, table) in zip(axes, rows.items(), strict=True):
    ax.scatter(table[:, 0], table[:, 2], s=5)
    ax.set(title=title, xlabel="radius")
axes[0].set_ylabel("perimeter")
figure.savefig("hidden_units.png", dpi=90)
