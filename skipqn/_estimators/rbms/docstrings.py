"""The text on parameters and attributes that the estimators share."""

import inspect
import textwrap
from typing import TypeVar

T = TypeVar("T", bound=type)

# Each parameter's type, and its description.
_PARAMETERS = {
    "n_components": ("int", "Number of hidden units, which is the number of features."),
    "visible": (
        '{"auto", "binary", "categorical", "numeric", "gaussian"} or dict',
        'Type of the visible units. "auto" chooses one for each column, from its dtype and values. '
        'A dict from columns to types overrules that for some. "binary" reads values as '
        'probabilities, after `feature_range`. "numeric" suits numbers of any shape, and dates.',
    ),
    "hidden": (
        '{"binary", "gaussian", "relu"} or dict',
        'Type of the hidden units, or a dict of shares such as {"binary": 0.8, "gaussian": 0.2}. '
        "Gaussian units suit strongly correlated numbers. A ReLU unit is a rectified Gaussian.",
    ),
    "missing": (
        '{"marginalize", "level"}',
        '"marginalize" takes a gap for a value that is unknown. "level" makes it a value of its '
        "own in each column that has gaps in training, so samples have gaps too.",
    ),
    "relations": (
        '"auto" or None',
        "Look for tight relations between a table's columns, such as totals, which `sample` and "
        "`impute` then keep. They have no effect on the weights, the features or the scores.",
    ),
    "alpha": (
        'float or "auto"',
        'Strength of the prior on the weights. "auto" measures it on rows that are held out during '
        "the first part of the fit.",
    ),
    "l1_ratio": (
        'float or "auto"',
        "Share of the prior, in [0, 1], that is a smoothed L1 penalty, as in an elastic net. It "
        'lets a unit depend on few columns. "auto" is 0 if a layer has at most 20 units, and '
        "rises to 0.9 in a larger model if there are rows enough.",
    ),
    "sparsity": (
        'float, "auto" or None',
        'Target mean of a hidden unit, in (0, 1). "auto" is a small one that suits features, at '
        "some cost in likelihood. It sets none unless nearly all columns are binary.",
    ),
    "feature_temperature": (
        'float or "auto"',
        "`transform` divides the hidden fields by it, which keeps features from saturating. "
        '"auto" sets it from the fit. It can be changed without a new fit.',
    ),
    "n_iter": (
        'int or "auto"',
        'Number of passes over the data. "auto" goes on while the fit is plainly gaining, for at '
        "most 10,000 steps, or fills `max_time` if that is set.",
    ),
    "batch_size": (
        'int, "auto" or None',
        'Rows in a step. None is the whole set. "auto" grows as the fit goes on.',
    ),
    "max_time": (
        "float or None",
        "Seconds for the fit. The schedule fits itself to them, so the model is finished, not cut "
        "off. The result then depends on the machine's speed.",
    ),
    "learning_rate": (
        'float or "auto"',
        'Factor on the gradient. It falls towards the end of the fit. "auto" measures the '
        "curvature along each gradient.",
    ),
    "persistent": (
        "bool",
        "Keep the Markov chains between steps, instead of starting at the data.",
    ),
    "completion": (
        '{"mean", "sample"}',
        "Complete each row with the mean of its hidden units, or with a draw as in the paper.",
    ),
    "step": (
        '{"auto", "unit"}',
        '"auto" uses a line search where the likelihood is exact, else a trust region and '
        'averaging. "unit" takes each Newton step whole, as in the paper.',
    ),
    "max_sub_iter": ("int", "Most steps in a sub-training, before the data is completed again."),
    "max_cg_iter": (
        'int or "auto"',
        'Most conjugate-gradient iterations in a step. "auto" is 1 with sampled expectations, and '
        "more with exact ones.",
    ),
    "tol": (
        "float",
        "Conjugate gradients, and a sub-training, stop once their residual has fallen to this "
        "share of its first value.",
    ),
    "expectation": (
        '{"auto", "exact", "sample"}',
        "Take the model's expectations by enumerating its smaller layer, or from Markov chains. "
        '"auto" enumerates where that is cheap, but never for `IPRBM` and `CDRBM`.',
    ),
    "n_gibbs_steps": (
        'int or "auto"',
        'Sweeps of the Markov chains in a step. "auto" is 1, or more while the chains are '
        "seen to lag.",
    ),
    "feature_range": (
        "(low, high) or None",
        "The input values that mean 0 and 1 to binary units: numbers, or one for each column. None "
        "learns them from the training data.",
    ),
    "early_stopping": (
        "bool",
        "Hold out some rows, stop when their pseudo-likelihood stops rising, and keep the best "
        "model.",
    ),
    "validation_fraction": ("float", "Share of the rows to hold out for `early_stopping`."),
    "n_iter_no_change": ("int", "Records in `history_` with no gain that end a fit early."),
    "warm_start": ("bool", "Start `fit` from the model of the previous call."),
    "device": (
        "str or None",
        'A PyTorch device to compute on, such as "cuda". Attributes and results stay in the '
        "input's library. None computes where the input is.",
    ),
    "verbose": ("int", "Show a progress bar if positive."),
    "random_state": (
        "int, RandomState, Generator or None",
        "An int gives the same model each time, unless `max_time` is set.",
    ),
}

_ATTRIBUTES = """
Attributes
----------
components_ : array of shape (n_components, n_weights)
    Weights, in the order of the columns. A categorical column has one for each level, a numeric
    column one for each basis function, and any other column just one.
intercept_visible_ : array of shape (n_weights,)
intercept_hidden_ : array of shape (n_components,)
hidden_types_ : ndarray of shape (n_components,)
    Each hidden unit's type. To prune or reorder a mixed layer, index it as you do the weights.
intercept_levels_ : array of shape (n_levels,)
    If there are numeric columns, a bias for each of their levels.
visible_types_ : list of str
    Each column's type. It is "empty" for a column that had no value.
one_hot_groups_ : list of ndarray
    The positions of 0/1 columns that together are one categorical unit.
feature_range_ : pair of ndarray of shape (n_features,)
    If there are binary columns, the values that mean 0 and 1. NaN for other columns.
precision_ : array of shape (n_features,)
    If there are Gaussian columns, 1 / variance given the hidden layer. NaN for other columns.
categories_ : list of ndarray
    If there are columns of labels, each one's labels. None for other columns.
relations_ : list of str
    The relations that were found, such as "total = a + b".
converged_ : bool
    Whether the fit had stopped gaining before it began to settle.
alpha_, l1_ratio_ : float
    The prior that was used.
n_iter_ : int
    Passes run.
history_ : dict of ndarray
    `n_iter`, `n_steps`, `batch_size`, `time`, `reconstruction_score` and, with early stopping,
    `validation_score`. There is a record after each pass, thinned out in long fits.
n_features_in_ : int
feature_names_in_ : ndarray of shape (n_features,)
"""


def documented(cls: T) -> T:
    """Add the sections on parameters and attributes to an estimator's docstring."""
    lines = ["Parameters", "----------"]
    for name, parameter in inspect.signature(cls).parameters.items():
        kind, text = _PARAMETERS[name]
        lines.append(f"{name} : {kind}, default={parameter.default!r}".replace("'", '"'))
        lines += textwrap.wrap(text, 88, initial_indent="    ", subsequent_indent="    ")
    summary, heading, examples = inspect.cleandoc(cls.__doc__ or "").partition("\nExamples\n")
    sections = [summary.strip(), "", *lines, _ATTRIBUTES + heading + examples]
    cls.__doc__ = "\n".join(sections)
    return cls
