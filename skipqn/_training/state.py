"""What training carries from one step to the next."""

import math
from dataclasses import dataclass

from .._arrays.namespace import Array
from .._arrays.random import Random
from .._inference.sampler import Chains
from .._model.layer import Layer
from .._model.rbm import RBM
from .cg import Newton
from .dataset import Dataset
from .preconditioner import Moments

# Hidden units start on this often, or for grey data so that about this many are on in a row.
# Data with little variance cannot drive such rare units, and gets more.
_FIRST_ACTIVITY, _FIRST_ACTIVE_UNITS = 0.18, 2


@dataclass(frozen=True, eq=False)
class TrainingState:
    """The state of a fit. A step makes a new one, so an interrupted step does no harm.

    Attributes
    ----------
    model : RBM
        The latest iterate.
    average : RBM
        A running average of the iterates. This is the fitted model.
    chains : Chains
    activity : array of shape (n_hidden,)
        Recent mean of each hidden unit on the data.
    moments : pair of Moments, or None
        Of the visible and the hidden layer, for the preconditioner.
    control : scalar or None
        The one number that a trainer adapts: IPQN's over-relaxation, or HF's damping.
    last : Newton or None
        The previous noisy Newton step.
    secants : tuple
        Recent pairs of a step and the gradient's change over it, for quasi-Newton updates.
    n_steps, rows_drawn
        Totals since the model was made.
    jump_chance : float
        The best recent share of chains that took an offered jump.
    converged : bool
    """

    model: RBM
    average: RBM
    chains: Chains
    activity: Array
    moments: tuple[Moments, Moments] | None = None
    step_scale: Array | None = None
    last: Newton | None = None
    secants: tuple[tuple[Array, Array], ...] = ()
    n_steps: int = 0
    rows_drawn: float = 0.0
    jump_chance: float = 0.1
    converged: bool = False

    @classmethod
    def initial(
        cls, data: Dataset, hidden: Layer, sparsity: float | None, random: Random
    ) -> "TrainingState":
        """Start near independent columns, with hidden units that are mostly off.

        Rarer units make better features of grey data, but cost likelihood on sparse bits.
        """
        place, units, n_hidden = data.place, data.units, hidden.size
        rare = max(_FIRST_ACTIVE_UNITS / n_hidden, 0.4 / (data.summary.total + 1e-9))
        level = sparsity or min(_FIRST_ACTIVITY, rare if data.summary.is_grey else 1)
        activity = place.full(n_hidden, level)
        # Wide data would saturate the units; narrow data would take long to break their symmetry.
        scale = min(0.13, 0.17 / math.sqrt(data.summary.total + 1e-9))
        weights = scale * random.normal((units.size, n_hidden))
        weights[: units.n_unlinked, :] = 0.0
        mean = place.array(data.summary.smoothed_mean(units))
        visible_bias = units.field(mean)[0, :] - weights @ activity
        model = RBM.from_parts(
            units,
            hidden,
            weights,
            visible_bias,
            math.log(level / (1 - level)) - mean[0, :] @ weights,
        )
        h = random.bernoulli(activity + place.full((64, 1), 0.0))
        return cls(model, model, Chains.from_hidden(model, h, random), activity)
