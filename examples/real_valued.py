"""Real-valued features before a classifier. The columns need no scaling."""

from matplotlib import pyplot as plt
from sklearn.datasets import load_wine
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from skipqn import IPQNRBM

X, y = load_wine(return_X_y=True)
rbm = IPQNRBM(32, visible="gaussian", random_state=0)
accuracy = cross_val_score(make_pipeline(rbm, LogisticRegression()), X, y).mean()
print(f"Cross-validated accuracy: {accuracy:.3f}")

figure, axes = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
for ax, title, rows in zip(axes, ["Columns", "Features"], [X, rbm.fit_transform(X)], strict=True):
    points = ax.scatter(*PCA(2).fit_transform(rows).T, c=y, s=14)
    ax.set(title=title, xlabel="first principal component", ylabel="second")
ax.legend(*points.legend_elements(), title="cultivar")
figure.savefig("real_valued.png")
