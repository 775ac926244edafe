"""Decide how long a fit explores, by how fast its hidden units still learn about held-out rows.

The measure is the loss with which they reconstruct those rows. It levels off when the likelihood
does, but needs no log Z, and the noise of long steps hardly moves it.
"""

import math

from ..loop import Loop
from ..state import TrainingState
from .evaluator import Evaluator

# A fit earns this many steps for each 1% by which the loss has fallen since the last review.
_STEPS_PER_PERCENT = 80
# Gradient steps gain less than Newton's, at the same distance from the optimum.
_FIRST_ORDER_FACTOR = 2.5
_LEAST_STEPS, _MAX_STEPS_PER_ROW = 100, 2
# A large set has more to tell until it has had a few passes, for which it may take so many steps.
_FEW_PASSES, _READING_STEPS = 3, 1200


class Length:
    """The number of steps for which a fit should explore.

    Attributes
    ----------
    earned : float
        Infinite until two reviews can be compared.
    """

    def __init__(self, held_out: Evaluator) -> None:
        self._held_out = held_out
        self._losses: list[float] = []
        self.earned = math.inf

    def review(self, loop: Loop, state: TrainingState) -> None:
        self._losses.append(-self._held_out.reconstruction(state))
        if len(self._losses) < 2:
            return
        data = loop.objective.data
        # The loss can come near 0 while the likelihood does not, so the first one counts too. And
        # a density can be near 0 however good it is, so each unit for numbers counts as a nat.
        n_numbers = (data.visible.size - data.visible.n_features) * (1 - data.missing_share)
        scale = math.sqrt(abs(self._losses[0] * self._losses[-1])) + max(0.5, n_numbers)
        percent = 100 * (self._losses[-2] - self._losses[-1]) / scale
        for_gain = min(_STEPS_PER_PERCENT * percent, _MAX_STEPS_PER_ROW * data.effective_size)
        for_reading = _FEW_PASSES * data.effective_size * state.n_steps / state.rows_drawn
        factor = 1 if loop.solver.is_second_order else _FIRST_ORDER_FACTOR
        self.earned = max(factor * max(_LEAST_STEPS, for_gain), min(_READING_STEPS, for_reading))
