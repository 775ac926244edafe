"""Grid search without labels, by held-out likelihood, and with labels, by accuracy."""

from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from skipqn import IPQNRBM

X, y = load_digits(return_X_y=True)

search = GridSearchCV(IPQNRBM(random_state=0), {"n_components": [4, 16]}, cv=2).fit(X > 8)
print(f"{search.best_params_}: {search.best_score_:.2f} nats per row")

pipeline = make_pipeline(IPQNRBM(32, random_state=0), LogisticRegression(max_iter=1000))
search = GridSearchCV(pipeline, {"ipqnrbm__sparsity": [None, "auto"]}, cv=2).fit(X, y)
print(f"{search.best_params_}: accuracy {search.best_score_:.3f}")
