"""What training carries from one step to the next."""

import math
from dataclasses import dataclass, replace

from .._arrays.functions import at_least
from .._arrays.namespace import Array
from .._arrays.random import Random
from .._inference.sampler import Chains, Sampler
from .._model.layer import Layer
from .._model.rbm import RBM
from .cg import Newton
from .moments import LayerMoments
from .prior import Prior
from .summary import Summary

# Hidden units start at this share of their neutral mean. For grey data they start so that about
# this many are on in a row, unless the data has too little variance to drive such rare units.
_FIRST_ACTIVITY, _FIRST_ACTIVE_UNITS = 0.36, 2


@dataclass(frozen=True, eq=False)
class TrainingState:
    """The state of a fit. A step makes a new one, so an interrupted step does no harm.

    Attributes
    ----------
    model : RBM
        The latest iterate.
    average : RBM
        A running average of the iterates. This is the fitted model.
    prior : Prior
    chains : Chains
    activity : array of shape (n_hidden,)
        Recent mean of each hidden unit on the data.
    sampler, n_sweeps
        How a step moves the chains.
    moments : LayerMoments or None
        For the preconditioner.
    step_scale : scalar or None
        The one number that a trainer adapts: IPQN's over-relaxation, or HF's damping.
    last : Newton or None
        The previous noisy step.
    secants : tuple
        Recent pairs of a step and the gradient's change over it, for quasi-Newton updates.
    n_steps, rows_drawn
        Totals since the model was made.
    fresh_from : int
        The step from which iterates count for the average. It is 0 unless the data has changed.
    jump_chance : float
        The best recent share of chains that took an offered jump.
    is_stationary : bool
        Whether an exact step found no better model.
    label_weight, label_temperature : float
        In a classifier, the weight on log p(label | row), and what calibrates that probability.
    """

    model: RBM
    average: RBM
    prior: Prior
    chains: Chains
    activity: Array
    sampler: Sampler = Sampler()
    n_sweeps: int = 1
    moments: LayerMoments | None = None
    step_scale: Array | None = None
    last: Newton | None = None
    secants: tuple[tuple[Array, Array], ...] = ()
    n_steps: int = 0
    rows_drawn: float = 0.0
    fresh_from: int = 0
    jump_chance: float = 0.1
    is_stationary: bool = False
    label_weight: float = 0.0
    label_temperature: float = 1.0

    @classmethod
    def start(cls, model: RBM, prior: Prior, h: Array, random: Random) -> "TrainingState":
        """Start at a model, with chains at the hidden states `h`."""
        chains = Chains.from_hidden(model, h, random)
        activity = model.place.xp.mean(model.hidden_mean(chains.v), axis=0)
        return cls(model, model, prior, chains, activity)

    def with_prior(self, **changes: float) -> "TrainingState":
        """Change the objective, which makes what was learned of its curvature stale."""
        prior = replace(self.prior, **changes)
        return (
            self
            if prior == self.prior
            else replace(self, prior=prior, secants=(), is_stationary=False)
        )


def first_model(
    visible: Layer, hidden: Layer, summary: Summary, sparsity: float | None, random: Random
) -> RBM:
    """Return a model near independent columns, with hidden units that are mostly off.

    Rarer units make better features of grey data, but cost likelihood on sparse bits.
    """
    place, n = random.place, visible.n_features
    rare = max(_FIRST_ACTIVE_UNITS / hidden.size, 0.4 / (summary.variance + 1e-9))
    level = (
        2 * sparsity
        if sparsity
        else min(_FIRST_ACTIVITY, 2 * rare if summary.grey_share > 0.05 else 1)
    )
    activity = (1.0 if summary.own_share < 1 and not sparsity else level) * hidden.neutral(place)
    field = hidden.field(activity)
    # Wide data would saturate the units; narrow data would take long to break their symmetry.
    scale = min(0.13, 0.17 / math.sqrt(summary.variance * summary.own_share + 1e-9))
    scale = scale / at_least(hidden.variance(field, activity) / 0.25, 1.0)
    weights, mean = scale * random.normal((n, hidden.size)), place.array(summary.mean)
    offset = place.xp.concat(
        [
            visible.expand(weights @ activity.T)[:, 0],
            place.full(visible.size - visible.n_linked, 0.0),
        ]
    )
    biases = (
        visible.field(mean)[0, :] - offset,
        field[0, :] - visible.features(mean)[0, :] @ weights,
    )
    model = RBM.from_parts(visible, hidden, weights, *biases)
    return model.moved(0 * model.theta)
