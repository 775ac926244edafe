"""`partial_fit`: train on each chunk together with a stand-in for all the rows before it.

The stand-in is a reservoir of rows that is kept in memory and never saved. Rows from before the
reservoir began, in `fit` or before the model was saved, are replaced by the model's own samples.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._arrays.namespace import Array, Place
from .._inference.sampler import Chains
from .._model.rbm import RBM
from .._tables.cells.source import Source, take_columns, weighted_blocks
from .._tables.encoders.binary import BinaryEncoder
from .._tables.encoders.encoder import Extent
from .._tables.encoding import Encoding, checked_extent
from .._tables.reservoir import Reservoir, WeightScale
from .._training.control.course import Report
from .._training.control.mixing import with_tuned_chains
from .._training.control.schedule import Batches, stream_pace
from .._training.dataset import Dataset
from .._training.loop import Loop
from .._training.objectives.objective import Objective
from .._training.objectives.prior import Prior
from .._training.state import TrainingState, first_model
from .._training.summary import Summary
from .mixture import Mixture
from .preparation import Call, Previous, Run
from .replay import Replay, with_real_spacing
from .transfer import transferred

_OWN_SAMPLES, _OWN_SAMPLE_CELLS = 4096, 2**22
# A model's own samples teach it nothing but noise, which adds up each time that it is frozen
# again. So steps shrink by this power of the real rows' share.
_REAL_SHARE_POWER = 0.75
# A stream never settles as a fit does, so its Newton steps are shorter throughout.
_PACE = 0.5
# After a novel chunk, the average forgets all but so many times that call's steps.
_REMEMBERED = 8
# Until steps have gone this far from a frozen model, an average of them would only lag.
_AVERAGED_TRAVEL = 3.0
# The encoding is fitted again when the weight has doubled, or this share of a column is misread.
_MISFIT_SHARE = 0.02
# Up to this many steps, a new encoding starts the model afresh and repeats them.
_YOUNG_STEPS = 40
# After this many rows, a chunk of images on a plainly different scale is refused.
_SETTLED = 100
_IMAGE_COLUMNS = 32


@dataclass(frozen=True, eq=False)
class Stream:
    """What one call of `partial_fit` hands to the next. It is never changed, and never saved.

    Attributes
    ----------
    reviewed : float
        The total weight when the encoding and the prior were last fitted.
    misfits : ndarray of shape (n_columns,)
        The weight of the cells since then that the encoding reads poorly.
    repeats : float
        The weight of one observation.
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


class _Plan(NamedTuple):
    """One call's rows, the size of its batches, and the factor on each step's length."""

    data: Dataset
    batches: Batches
    size: int
    paces: list[float]
    tunes_chains: bool


class Chunk:
    """One call of `partial_fit`. After its steps, `stream` is the state for the next call."""

    def __init__(self, call: Call, open_stream: Stream | None) -> None:
        self._call = call
        self._training = call.settings.training
        self._source = call.source
        self._random = call.random(call.place)
        past = self._resumed(call.previous, open_stream) if call.previous else None
        self._scale = (past.scale if past else WeightScale()).added(call.weights)
        self._weights = self._scale.counts(call.weights)
        stream = self._with_chunk(past and past.on_scale(self._scale))
        # A model that has started afresh repeats the earlier draws.
        n_repeated = int(past.state.rows_drawn - stream.state.rows_drawn) if past else 0
        self.stream, plan = self._planned(stream, n_repeated)
        output = call.source.place
        fitted = call.previous.place if call.previous else output
        output = output.single if fitted.dtype == fitted.xp.float32 else output.double
        self.run = Run(self._steps(plan), plan.data, None, self.stream.encoding, output)

    def _resumed(self, previous: Previous, stream: Stream | None) -> Stream:
        """Return the stream so far. If there is none, the fitted model stands for its rows."""
        place, fitted = self._call.place, previous.fitted
        is_here = stream is not None and stream.state.model.place == place
        if stream and is_here and not stream.is_stale:
            return stream
        model, h = previous.model(place), place.array(previous.hidden_states)
        state = TrainingState.start(model, previous.prior, h, self._random)
        state = state._replace(n_steps=fitted.n_steps, rows_drawn=fitted.rows_drawn)
        if stream and is_here:
            return replace(stream, state=state, is_stale=False, loop=None)
        unweighted = 1.0, fitted.n_rows, fitted.n_rows
        return Stream(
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

    def _with_chunk(self, stream: Stream | None) -> Stream:
        """Add the chunk to the reservoir, and fit the encoding again if it no longer serves."""
        reservoir = (stream.reservoir if stream else Reservoir()).added(
            self._source, self._weights, self._random.host
        )
        if stream is None:
            return self._reviewed(None, reservoir)
        misfits = stream.misfits + self._misfits(stream)
        stream = replace(stream, reservoir=reservoir, misfits=misfits)
        if stream.total >= 2 * stream.reviewed or misfits.max() > _MISFIT_SHARE * stream.total:
            return self._reviewed(stream, reservoir)
        return stream

    def _misfits(self, stream: Stream) -> np.ndarray:
        encoding, counts = stream.encoding, np.zeros(stream.encoding.n_columns)
        for block, weights in weighted_blocks(encoding.read(self._source), self._weights):
            extent = checked_extent(block, encoding.names)
            for encoder in encoding.encoders:
                part = take_columns(block, encoder.columns)
                if type(encoder) is BinaryEncoder and stream.total >= _SETTLED:
                    self._refuse_another_scale(encoder, part, extent, stream)
                if (
                    not isinstance(encoder, BinaryEncoder)
                    or self._call.settings.feature_range is None
                ):
                    counts[encoder.columns] += encoder.misfits(part) * weights.mean()
        return counts

    def _refuse_another_scale(
        self, encoder: BinaryEncoder, X: Array, extent: Extent, stream: Stream
    ) -> None:
        is_chosen = (
            self._call.settings.shape.visible == "binary" or len(encoder.columns) >= _IMAGE_COLUMNS
        )
        has_varied = stream.summary is None or stream.summary.variance > 0
        is_learned = is_chosen and has_varied and self._call.settings.feature_range is None
        if is_learned and encoder.is_other_scale(encoder.scaled(X, Place().double)):
            raise ValueError(encoder.scale_message(extent))

    def _reviewed(self, stream: Stream | None, reservoir: Reservoir) -> Stream:
        """Fit the encoding and the prior to all rows so far, and carry the model over."""
        call, random = self._call, self._random
        source, weights = reservoir.everything()
        old, replay = (stream.encoding, stream.replay) if stream else (None, None)
        real, is_edited = source, stream is not None and stream.is_edited
        if old and replay:
            size = min(_OWN_SAMPLES, max(256, _OWN_SAMPLE_CELLS // old.layer.size))
            size = int(min(size, max(1, replay.weight)))
            source = Source.concat([old.source_of(replay.numbers(old, size, random)[1]), source])
            weights = np.r_[np.full(size, replay.weight / size), weights]
        encoding = call.learn_encoding(source, weights, old)
        encoding = with_real_spacing(encoding, old, real) if old and replay else encoding
        data = call.dataset(encoding, encoding.read(source), weights)
        objective = self._objective(data, Summary.of(data))
        # Rows that were dropped or replayed make the others heavy, but were observed all the same.
        is_sample = reservoir.has_dropped_rows or replay is not None
        repeats = (
            (stream.repeats if stream else 1.0) if is_sample else data.total / data.effective_size
        )
        if stream is None or (stream.state.n_steps <= _YOUNG_STEPS and not (replay or is_edited)):
            state = self._training.first_state(objective, random)
        else:
            state, replay = self._carried_over(stream, encoding, objective)
        zeros = np.zeros(encoding.n_columns)
        return Stream(
            encoding,
            state,
            objective.summary,
            reservoir,
            replay,
            data.total,
            zeros,
            repeats,
            self._scale,
            is_edited,
        )

    def _carried_over(
        self, stream: Stream, encoding: Encoding, objective: Objective
    ) -> tuple[TrainingState, Replay | None]:
        state, replay, random = stream.state, stream.replay, self._random
        if encoding.is_like(stream.encoding):
            return state, replay

        def carry(model: RBM, chains: Chains) -> tuple[RBM, Chains]:
            fresh = first_model(encoding.layer, model.hidden, objective.summary, None, random)
            model = transferred(
                stream.encoding, model.at(Place().double), encoding, fresh, objective.data
            )
            return model, Chains.from_hidden(model, chains.h, random)

        model, chains = carry(state.average, state.chains)
        replay = replay and Replay(
            *carry(replay.model, replay.chains), replay.weight, replay.absent_share, replay.travel
        )
        state = state._replace(model=model, average=model, chains=chains, moments=None, last=None)
        return state, replay

    def _objective(self, data: Dataset, summary: Summary) -> Objective:
        return self._training.batch_objective(data, summary, self._call.hidden, n_rows=128)

    def _planned(self, stream: Stream, n_repeated: int) -> tuple[Stream, _Plan]:
        """Draw this call's rows, and plan its steps."""
        random, state = self._random, stream.state
        parts = stream.encoding, self._source, self._weights, stream.reservoir, stream.replay
        mixture = Mixture.of(*parts, random)
        n_draws = n_repeated + mixture.n_draws
        width = max(stream.encoding.layer.size, self._call.hidden.size)
        batches = Batches.for_stream(width, self._training.batch_size, n_draws)
        n_steps = max(1, round(n_draws / batches.size(state.n_steps)))
        caution = mixture.real_share**_REAL_SHARE_POWER
        caution *= _PACE if self._training.solver.is_second_order else 1.0
        paces = [float(caution * stream_pace(state.n_steps + i)) for i in range(n_steps)]
        numbers, weights, replay = mixture.draw(
            n_draws, sum(paces), stream.scale.usual_count, random
        )
        if mixture.is_novel:
            first = max(state.averaged_from, state.n_steps - _REMEMBERED * n_steps)
            state = state._replace(averaged_from=first)
        tunes_chains = state.n_steps > _YOUNG_STEPS and (mixture.is_novel or stream.loop is None)
        data = self._call.dataset(stream.encoding, numbers, weights)
        plan = _Plan(data, batches, min(n_draws // n_steps, batches.last), paces, tunes_chains)
        return replace(stream, state=state, replay=replay), plan

    def _prior(self, stream: Stream, objective: Objective) -> Prior:
        training, prior = self._training, stream.state.prior
        if not math.isnan(stream.repeats):
            return training.prior(objective, stream.total, stream.repeats)
        # What `fit` measured stays, unless the user has since set another value.
        alpha = prior.alpha if training.alpha is None else training.alpha
        l1_ratio = prior.l1_ratio if training.l1_ratio is None else training.l1_ratio
        return Prior(float(alpha), float(l1_ratio), stream.total)

    def _steps(self, plan: _Plan) -> Iterator[Report]:
        stream = self.stream
        summary = stream.summary or Summary.of(plan.data)
        objective = self._objective(plan.data, summary)
        loop = Loop(objective, self._training.solver, self._random, stream.loop)
        state = stream.state._replace(prior=self._prior(stream, objective))
        state = with_tuned_chains(loop, state) if plan.tunes_chains else state
        for step, pace in enumerate(plan.paces, 1):
            state = loop.step(state, plan.size, plan.batches.size(state.n_steps), pace)
            if stream.replay and stream.replay.travel < _AVERAGED_TRAVEL:
                state = state._replace(average=state.model)
            self.stream = replace(stream, state=state, summary=summary, loop=loop)
            yield Report(state, step * plan.size, plan.size, step / len(plan.paces))
