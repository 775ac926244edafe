"""What training carries from one step to the next, and where it starts."""

import math
from typing import NamedTuple

from .._arrays.functions import at_least
from .._arrays.namespace import Array
from .._arrays.random import Random
from .._inference.chains.sampler import Chains, Sampler
from .._model.layer import Layer
from .._model.rbm import RBM
from .objectives.prior import Prior
from .solvers.cg import Newton
from .solvers.moments import LayerMoments
from .summary import Summary

# Hidden units start at this share of their neutral mean.
_FIRST_ACTIVITY = 0.36
# For grey data they start so that about this many are on in a row.
_FIRST_ACTIVE_UNITS = 2


class TrainingState(NamedTuple):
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
    sampler : Sampler
    memory : float
        How much the chains resembled their states of four sweeps earlier, when last measured.
    jump_chance : float
        The best recent share of chains that took an offered jump.
    moments : LayerMoments or None
        For the preconditioner.
    step_scale : scalar or None
        The one number that a solver adapts: IPQN's over-relaxation, or HF's damping.
    last : Newton or None
        The previous noisy step.
    secants : tuple
        Recent pairs of a step and the gradient's change over it, for quasi-Newton updates.
    is_stationary : bool
        Whether an exact step found no better model.
    n_steps, rows_drawn
        Totals since the model was made.
    averaged_from : int
        The step from which iterates count for the average. It is 0 unless the data has changed.
    """

    model: RBM
    average: RBM
    prior: Prior
    chains: Chains
    activity: Array
    sampler: Sampler = Sampler()
    memory: float = 0.0
    jump_chance: float = 0.1
    moments: LayerMoments | None = None
    step_scale: Array | None = None
    last: Newton | None = None
    secants: tuple[tuple[Array, Array], ...] = ()
    is_stationary: bool = False
    n_steps: int = 0
    rows_drawn: float = 0.0
    averaged_from: int = 0

    @classmethod
    def start(cls, model: RBM, prior: Prior, h: Array, random: Random) -> "TrainingState":
        """Start at a model, with chains at the hidden states `h`."""
        chains = Chains.from_hidden(model, h, random)
        activity = model.place.xp.mean(model.hidden_mean(chains.v), axis=0)
        return cls(model, model, prior, chains, activity)

    def with_prior(self, prior: Prior) -> "TrainingState":
        """Change the objective, which makes what was learned of its curvature stale."""
        if prior == self.prior:
            return self
        return self._replace(prior=prior, secants=(), is_stationary=False)


def first_model(
    visible: Layer, hidden: Layer, summary: Summary, sparsity: float | None, random: Random
) -> RBM:
    """Return a model near independent columns, with hidden units that are mostly off."""
    place, n = random.place, visible.n_features
    activity = _first_activity(hidden, summary, sparsity) * hidden.neutral(place)
    field = hidden.field(activity)
    # Wide data would saturate the units; narrow data would take long to break their symmetry.
    scale = min(0.13, 0.17 / math.sqrt(summary.variance * summary.own_share + 1e-9))
    weights = scale * random.normal((n, hidden.size))
    weights /= at_least(hidden.variance(field, activity) / 0.25, 1.0)

    # Each layer's biases cancel the mean field from the other.
    mean = place.array(summary.mean)
    offset = place.xp.concat([weights @ activity[0, :], place.full(visible.n_own, 0.0)])
    visible_bias = visible.field(mean)[0, :] - offset
    hidden_bias = field[0, :] - mean[0, :n] @ weights
    model = RBM.from_parts(visible, hidden, weights, visible_bias, hidden_bias)
    return model.moved(0 * model.theta)


def _first_activity(hidden: Layer, summary: Summary, sparsity: float | None) -> float:
    """Rarer units make better features of grey data, but cost likelihood on sparse bits."""
    if sparsity:
        return 2 * sparsity
    if summary.own_share < 1:
        return 1.0
    if summary.grey_share <= 0.05:
        return _FIRST_ACTIVITY
    # Data with little variance cannot drive very rare units.
    rate = max(_FIRST_ACTIVE_UNITS / hidden.size, 0.4 / (summary.variance + 1e-9))
    return min(_FIRST_ACTIVITY, 2 * rate)
