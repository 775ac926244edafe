"""Add a chunk to a stream, and fit the encoding again when it no longer serves."""

from dataclasses import dataclass, replace

import numpy as np

from ..._arrays.namespace import Array, Place
from ..._arrays.random import Random
from ..._inference.chains.sampler import Chains
from ..._model.rbm import RBM
from ..._tables.cells.source import Source, take_columns, weighted_blocks
from ..._tables.encoders.binary import BinaryEncoder
from ..._tables.encoders.encoder import Extent
from ..._tables.encoding import Encoding, checked_extent
from ..._tables.reservoir import Reservoir, WeightScale
from ..._training.dataset import Dataset
from ..._training.objectives.objective import Objective
from ..._training.state import first_model
from ..._training.summary import Summary
from ..preparation import Call
from ..transfer import transferred
from .replay import with_real_spacing
from .stream import Stream

# The encoding is fitted again when the weight has doubled, or this share of a column is misread.
_MISFIT_SHARE = 0.02
_OWN_SAMPLES, _OWN_SAMPLE_CELLS = 4096, 2**22
# Up to this many steps, a new encoding starts the model afresh.
YOUNG_STEPS = 40
# After this many rows, a chunk of so many binary columns on a plainly different scale is refused.
_SETTLED_ROWS, _IMAGE_COLUMNS = 100, 32


@dataclass(frozen=True, eq=False)
class Reading:
    """One call's chunk, with its `weights` as counts of rows on the stream's `scale`."""

    call: Call
    weights: np.ndarray
    scale: WeightScale
    random: Random

    def objective(self, data: Dataset, summary: Summary) -> Objective:
        training = self.call.settings.training
        return training.batch_objective(data, summary, self.call.hidden, n_rows=128)

    def added_to(self, stream: Stream | None) -> Stream:
        reservoir = stream.reservoir if stream else Reservoir()
        reservoir = reservoir.added(self.call.source, self.weights, self.random.host)
        if stream is None:
            return self._started(reservoir)
        misfits = stream.misfits + self._misfits(stream)
        stream = replace(stream, reservoir=reservoir, misfits=misfits)
        if stream.total >= 2 * stream.reviewed or misfits.max() > _MISFIT_SHARE * stream.total:
            return self._reviewed(stream)
        return stream

    def _misfits(self, stream: Stream) -> np.ndarray:
        encoding, counts = stream.encoding, np.zeros(stream.encoding.n_columns)
        is_range_given = self.call.settings.feature_range is not None
        for block, weights in weighted_blocks(encoding.read(self.call.source), self.weights):
            extent = checked_extent(block, encoding.names)
            for encoder in encoding.encoders:
                if is_range_given and isinstance(encoder, BinaryEncoder):
                    continue
                part = take_columns(block, encoder.columns)
                if type(encoder) is BinaryEncoder and stream.total >= _SETTLED_ROWS:
                    self._refuse_another_scale(encoder, part, extent, stream)
                counts[encoder.columns] += encoder.misfits(part) * weights.mean()
        return counts

    def _refuse_another_scale(
        self, encoder: BinaryEncoder, X: Array, extent: Extent, stream: Stream
    ) -> None:
        is_asked_for = self.call.settings.shape.visible == "binary"
        is_image = is_asked_for or len(encoder.columns) >= _IMAGE_COLUMNS
        has_varied = stream.summary is None or stream.summary.variance > 0
        if is_image and has_varied and encoder.is_other_scale(encoder.scaled(X, Place().double)):
            raise ValueError(encoder.scale_message(extent))

    def _objective_of(self, encoding: Encoding, rows: Source, weights: np.ndarray) -> Objective:
        data = self.call.dataset(encoding, encoding.read(rows), weights)
        return self.objective(data, Summary.of(data))

    def _started(self, reservoir: Reservoir) -> Stream:
        rows, weights = reservoir.everything()
        encoding = self.call.learn_encoding(rows, weights, None)
        objective = self._objective_of(encoding, rows, weights)
        data = objective.data
        return Stream(
            encoding,
            self.call.settings.training.first_state(objective, self.random),
            objective.summary,
            reservoir,
            replay=None,
            reviewed=data.total,
            misfits=np.zeros(encoding.n_columns),
            repeats=1.0 if reservoir.has_dropped_rows else data.total / data.effective_size,
            scale=self.scale,
        )

    def _reviewed(self, stream: Stream) -> Stream:
        """Fit the encoding and the prior to all rows so far, and carry the model over."""
        old, replay = stream.encoding, stream.replay
        real_rows, weights = stream.reservoir.everything()
        rows = real_rows
        if replay:
            size = min(_OWN_SAMPLES, max(256, _OWN_SAMPLE_CELLS // old.layer.size))
            size = int(min(size, max(1, replay.weight)))
            samples = old.source_of(replay.numbers(old, size, self.random)[1])
            rows = Source.concat([samples, real_rows])
            weights = np.r_[np.full(size, replay.weight / size), weights]
        encoding = self.call.learn_encoding(rows, weights, old)
        if replay:
            encoding = with_real_spacing(encoding, old, real_rows)
        objective = self._objective_of(encoding, rows, weights)

        if stream.state.n_steps <= YOUNG_STEPS and not (replay or stream.is_edited):
            state = self.call.settings.training.first_state(objective, self.random)
            stream = replace(stream, state=state)
        elif not encoding.is_like(old):
            stream = self._carried_over(stream, encoding, objective)
        # Rows that were dropped or replayed make the others heavy, but were observed all the same.
        data, is_sample = objective.data, stream.reservoir.has_dropped_rows or replay is not None
        return replace(
            stream,
            encoding=encoding,
            summary=objective.summary,
            reviewed=data.total,
            misfits=np.zeros(encoding.n_columns),
            repeats=stream.repeats if is_sample else data.total / data.effective_size,
            loop=None,
        )

    def _carried_over(self, stream: Stream, encoding: Encoding, objective: Objective) -> Stream:
        def carry(model: RBM, chains: Chains) -> tuple[RBM, Chains]:
            fresh = first_model(encoding.layer, model.hidden, objective.summary, None, self.random)
            model = model.at(Place().double)
            model = transferred(stream.encoding, model, encoding, fresh, objective.data)
            return model, Chains.from_hidden(model, chains.h, self.random)

        state, replay = stream.state, stream.replay
        model, chains = carry(state.average, state.chains)
        state = state._replace(model=model, average=model, chains=chains, moments=None, last=None)
        if replay:
            model, chains = carry(replay.model, replay.chains)
            replay = replace(replay, model=model, chains=chains)
        return replace(stream, state=state, replay=replay)
