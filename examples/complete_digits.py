"""Complete digits whose lower half is hidden."""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from skipqn import IPQNRBM
from skipqn.plotting import plot_images

train, test = train_test_split(load_digits().data, test_size=12, random_state=0)
rbm = IPQNRBM(100, random_state=0).fit(train)
hidden = test.copy()
hidden[:, 32:] = np.nan
means, draws = rbm.impute(hidden), rbm.impute(hidden, draw=True)
print(f"Mean error of the hidden cells, on 0..16: {np.abs(means - test)[:, 32:].mean():.2f}")

ax = plot_images(np.vstack([test, hidden, means, draws]), n_columns=12)
ax.set_title("Rows: the digit, what the model sees, its mean, a draw")
ax.figure.savefig("complete_digits.png", bbox_inches="tight")
