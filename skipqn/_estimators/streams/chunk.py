"""The steps of one call of `partial_fit`, on its chunk and a stand-in for the rows before it."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from ..._tables.reservoir import WeightScale
from ..._training.control.course import Report
from ..._training.control.mixing import with_tuned_chains
from ..._training.control.schedule import Batches, stream_pace
from ..._training.dataset import Dataset
from ..._training.loop import Loop
from ..._training.objectives.objective import Objective
from ..._training.objectives.prior import Prior
from ..._training.summary import Summary
from ..preparation import Call, Run
from .mixture import Mixture
from .reading import YOUNG_STEPS, Reading
from .stream import Stream

# A model's own samples teach it nothing but noise, which adds up each time that it is frozen
# again. So steps shrink by this power of the real rows' share.
_REAL_SHARE_POWER = 0.75
# A stream never settles as a fit does, so its Newton steps are shorter throughout.
_PACE = 0.5
# After a novel chunk, the average forgets all but so many times that call's steps.
_REMEMBERED = 8
# Until steps have gone this far from a frozen model, an average of them would only lag.
_AVERAGED_TRAVEL = 3.0


class _Plan(NamedTuple):
    """One call's rows, the size of its batches, and the factor on each step's length."""

    data: Dataset
    batches: Batches
    size: int
    paces: list[float]
    tunes_chains: bool


class Chunk:
    """One call of `partial_fit`. After the steps of `run`, `stream` is the state for the next."""

    def __init__(self, call: Call, open_stream: Stream | None) -> None:
        self._call = call
        self._training = call.settings.training
        self._random = call.random(call.place)
        past = Stream.resumed(call.previous, open_stream, self._random) if call.previous else None
        scale = (past.scale if past else WeightScale()).added(call.weights)
        self._reading = Reading(call, scale.counts(call.weights), scale, self._random)
        stream = self._reading.added_to(past and past.on_scale(scale))
        # A model that has started afresh repeats the earlier draws.
        n_repeated = int(past.state.rows_drawn - stream.state.rows_drawn) if past else 0
        self.stream, plan = self._planned(stream, n_repeated)

        output = call.source.place
        fitted = call.previous.place if call.previous else output
        output = output.single if fitted.dtype == fitted.xp.float32 else output.double
        self.run = Run(self._steps(plan), plan.data, None, self.stream.encoding, output)

    def _planned(self, stream: Stream, n_repeated: int) -> tuple[Stream, _Plan]:
        """Draw this call's rows, and plan its steps."""
        call, state = self._call, stream.state
        mixture = Mixture.of(stream, call.source, self._reading.weights, self._random)
        n_draws = n_repeated + mixture.n_draws
        width = max(stream.encoding.layer.size, call.hidden.size)
        batches = Batches.for_stream(width, self._training.batch_size, n_draws)
        n_steps = max(1, round(n_draws / batches.size(state.n_steps)))
        caution = mixture.real_share**_REAL_SHARE_POWER
        caution *= _PACE if self._training.solver.is_second_order else 1.0
        paces = [float(caution * stream_pace(state.n_steps + i)) for i in range(n_steps)]
        numbers, weights, replay = mixture.draw(n_draws, sum(paces), self._random)

        if mixture.is_novel:
            first = max(state.averaged_from, state.n_steps - _REMEMBERED * n_steps)
            state = state._replace(averaged_from=first)
        tunes_chains = state.n_steps > YOUNG_STEPS and (mixture.is_novel or stream.loop is None)
        data = call.dataset(stream.encoding, numbers, weights)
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
        objective = self._reading.objective(plan.data, summary)
        loop = Loop(objective, self._training.solver, self._random, stream.loop)
        state = stream.state._replace(prior=self._prior(stream, objective))
        state = with_tuned_chains(loop, state) if plan.tunes_chains else state
        for step, pace in enumerate(plan.paces, 1):
            state = loop.step(state, plan.size, plan.batches.size(state.n_steps), pace)
            if stream.replay and stream.replay.travel < _AVERAGED_TRAVEL:
                state = state._replace(average=state.model)
            self.stream = replace(stream, state=state, summary=summary, loop=loop)
            yield Report(state, step * plan.size, plan.size, step / len(plan.paces))
