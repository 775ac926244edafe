"""Fill missing cells before a regression that cannot take them."""

import numpy as np
from sklearn.datasets import load_wine
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

from skipqn import IPQNRBM, RBMImputer

wine = load_wine(as_frame=True).data
X, y = wine.drop(columns="flavanoids"), wine["flavanoids"]
X = X.mask(np.random.default_rng(0).random(X.shape) < 0.3)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)

for imputer in SimpleImputer(), RBMImputer(IPQNRBM(32), random_state=0):
    pipeline = make_pipeline(imputer, LinearRegression()).fit(X_train, y_train)
    print(f"{type(imputer).__name__:14} R^2 on held-out rows: {pipeline.score(X_test, y_test):.3f}")
