"""What training carries from one step to the next."""

import math
from dataclasses import dataclass

from .._arrays.namespace import Array
from .._arrays.random import Random
from .._inference.chains import Chains
from .._model.rbm import RBM
from .cg import Newton
from .dataset import Dataset
from .preconditioner import Moments

START_BIAS, START_SCALE = -1.5, 0.016


@dataclass(frozen=True, eq=False)
class State:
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
    jumps_work : bool
        Whether the chains' last jumps had a fair chance.
    converged : bool
    """

    model: RBM
    average: RBM
    chains: Chains
    activity: Array
    moments: tuple[Moments, Moments] | None = None
    control: Array | None = None
    last: Newton | None = None
    secants: tuple[tuple[Array, Array], ...] = ()
    n_steps: int = 0
    rows_drawn: float = 0.0
    jumps_work: bool = True
    converged: bool = False

    @classmethod
    def initial(cls, data: Dataset, n_hidden: int, random: Random) -> "State":
        """Start near independent columns, with hidden units that are mostly off.

        Such units make better features, at no cost in likelihood.
        """
        place, units = data.place, data.units
        activity = place.full(n_hidden, 1 / (1 + math.exp(-START_BIAS)))
        # Wide data would saturate the units; narrow data would take long to break their symmetry.
        scale = min(0.1, 8 * START_SCALE / math.sqrt(data.spread.variance + data.spread.draw_variance + 1e-9))
        weights = scale * random.normal((units.size, n_hidden))
        weights[: units.n_unlinked, :] = 0.0
        mean = place.array(data.spread.smoothed_mean(units))
        visible_bias = units.field(mean)[0, :] - weights @ activity
        model = RBM.from_parts(units, weights, visible_bias, START_BIAS - mean[0, :] @ weights)
        h = random.bernoulli(activity + place.full((64, 1), 0.0))
        return cls(model, model, Chains.from_hidden(model, h, random), activity)
