"""What one call of `partial_fit` hands to the next.

Earlier rows are stood for by a reservoir, which is kept in memory and never saved. Rows from before
it began, in `fit` or before the model was saved, are stood for by the model's own samples.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._arrays.random import Random
from ..._tables.encoding import Encoding
from ..._tables.reservoir import Reservoir, WeightScale
from ..._training.loop import Loop
from ..._training.state import TrainingState
from ..._training.summary import Summary
from ..preparation import Previous
from .replay import Replay


@dataclass(frozen=True, eq=False)
class Stream:
    """The state between two calls. It is never changed, and never saved.

    Attributes
    ----------
    summary : Summary or None
        None until a call has seen some rows.
    reservoir : Reservoir
    replay : Replay or None
        Stands for the rows from before the reservoir began.
    reviewed : float
        The total weight when the encoding and the prior were last fitted.
    misfits : ndarray of shape (n_columns,)
        The weight of the cells since then that the encoding reads poorly.
    repeats : float
        The weight of one observation, or NaN while the prior is still the one that `fit` measured.
    scale : WeightScale
        All weights here are counts of rows on this scale.
    is_edited : bool
        Whether the user has changed the weights, so that they must not start afresh.
    is_stale : bool
        Whether that has happened since `state` was made.
    loop : Loop or None
        The last call's, unless the encoding or the model has changed since.
    """

    encoding: Encoding
    state: TrainingState
    summary: Summary | None
    reservoir: Reservoir
    replay: Replay | None
    reviewed: float
    misfits: np.ndarray
    repeats: float
    scale: WeightScale
    is_edited: bool = False
    is_stale: bool = False
    loop: Loop | None = None

    @classmethod
    def resumed(cls, previous: Previous, stream: "Stream | None", random: Random) -> "Stream":
        """Return the stream so far. If none is open, the fitted model stands for its rows."""
        place, fitted = random.place, previous.fitted
        is_open = stream is not None and stream.state.model.place == place
        if stream and is_open and not stream.is_stale:
            return stream
        model, h = previous.model(place), place.array(previous.hidden_states)
        state = TrainingState.start(model, previous.prior, h, random)
        state = state._replace(n_steps=fitted.n_steps, rows_drawn=fitted.rows_drawn)
        if stream and is_open:
            return replace(stream, state=state, is_stale=False, loop=None)
        unweighted = 1.0, fitted.n_rows, fitted.n_rows
        return cls(
            fitted.encoding,
            state,
            summary=None,
            reservoir=Reservoir(),
            replay=Replay(model, state.chains, fitted.n_rows, fitted.absent_share),
            reviewed=fitted.n_rows,
            misfits=np.zeros(fitted.encoding.n_columns),
            repeats=math.nan,
            scale=WeightScale(*fitted.weight_scale or unweighted),
        )

    @property
    def total(self) -> float:
        return self.reservoir.total + (self.replay.weight if self.replay else 0.0)

    def edited(self) -> "Stream":
        return replace(self, is_edited=True, is_stale=True)

    def on_scale(self, scale: WeightScale) -> "Stream":
        factor, replay = self.scale.factor_to(scale), self.replay
        if factor == 1:
            return replace(self, scale=scale)
        return replace(
            self,
            reservoir=self.reservoir.scaled(factor, scale.least_count),
            replay=replay
            and replace(replay, weight=max(factor * replay.weight, scale.least_count)),
            reviewed=factor * self.reviewed,
            misfits=factor * self.misfits,
            scale=scale,
        )

    def __deepcopy__(self, memo: dict[int, Any]) -> "Stream":
        return self
