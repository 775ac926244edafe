"""The text on parameters and attributes that the estimators share."""

import inspect
import textwrap
from typing import TypeVar

T = TypeVar("T", bound=type)

# Each parameter's type, and its description.
_PARAMETERS = {
    "n_components": ("int", "Number of binary hidden units."),
    "visible": (
        '{"binary", "gaussian", "categorical"}',
        "Type of the visible units. Binary units read values as probabilities, after "
        "`feature_range`. Gaussian units learn a variance for each column. Categorical units take "
        "integer codes, strings and DataFrame categoricals.",
    ),
    "alpha": (
        'float or "auto"',
        'Precision of the Gaussian prior on the weights. "auto" grows with the total variance of '
        "the columns, and falls with the strength of their structure.",
    ),
    "l1_ratio": (
        'float or "auto"',
        "Share of the prior, in [0, 1], that is a smoothed L1 penalty, as in an elastic net. It "
        'lets a unit depend on few columns. "auto" is 0 if a layer has at most 20 units, and '
        "rises to 0.9 in a larger model if there are rows enough.",
    ),
    "sparsity": (
        "float or None",
        "Target mean activation of a hidden unit, in (0, 1). Values from 0.02 to 0.1 often give "
        "better features, at some cost in likelihood.",
    ),
    "n_iter": (
        'int or "auto"',
        'Number of passes over the data. "auto" gives a small set many and a large one few, or '
        "fills `max_time` if that is set.",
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
        'Factor on the gradient. It falls towards the end of the fit. "auto" follows the largest '
        "variance in the data and the number of components.",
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
        'Sweeps of the Markov chains in a step. "auto" is 1, or up to 3 for persistent chains '
        "that are likely to mix slowly.",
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
components_ : array of shape (n_components, n_features)
    Weights. Categorical units have a column for each category.
intercept_visible_ : array of shape (n_features,)
intercept_hidden_ : array of shape (n_components,)
feature_range_ : pair of ndarray of shape (n_features,)
    For binary units, the input values that mean 0 and 1.
precision_ : array of shape (n_features,)
    For Gaussian units, 1 / variance of each column given the hidden layer.
categories_ : list of ndarray
    For categorical units, each column's labels.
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
