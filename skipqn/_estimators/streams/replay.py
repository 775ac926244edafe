"""A frozen model, whose samples stand for the rows of a stream that are gone."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..._arrays.namespace import to_numpy
from ..._arrays.random import Random
from ..._arrays.sparse import dense
from ..._inference.analysis import Analysis
from ..._inference.chains.sampler import Chains, Sampler
from ..._model.rbm import RBM
from ..._tables.cells.source import Source, take_columns
from ..._tables.encoders.gaussian import GaussianEncoder
from ..._tables.encoding import Encoding

_SWEEPS, _EXACT_CELLS = 2, 2**18


@dataclass(frozen=True, eq=False)
class Replay:
    """A model and its chains, in place of rows with this total weight.

    Attributes
    ----------
    absent_share : float
        If above 0, rows had models of their own columns. Samples lack this share of their cells.
    travel : float
        The sum of the paces of all steps since the model was frozen. At 1 they have gone about
        as far as one whole Newton step.
    """

    model: RBM
    chains: Chains
    weight: float
    absent_share: float = 0.0
    travel: float = 0.0

    @cached_property
    def _analysis(self) -> Analysis:
        model = self.model.at(self.model.place.double)
        return Analysis(model, self.chains.h, 0, absent_share=self.absent_share)

    def numbers(self, encoding: Encoding, size: int, random: Random) -> tuple["Replay", np.ndarray]:
        """Return the replay after `size` draws, and those rows."""
        if self.absent_share or self._analysis.enumeration.n_cells <= _EXACT_CELLS:
            replay, parts = self, list(map(to_numpy, self._analysis.sample(size, random)))
        else:
            chains, parts = self.chains, []
            for _ in range(0, size, len(chains)):
                chains = Sampler().run(self.model, chains, _SWEEPS, random).chains
                parts.append(to_numpy(chains.v))
            replay = replace(self, chains=chains)
        states = random.host.permutation(np.concatenate(parts))[:size]
        numbers = encoding.decode(states.astype(float), random)
        for encoder in _gaussian_encoders(encoding):  # or a constant column would seem to vary
            numbers[:, encoder.columns[~encoder.varies]] = encoder.mean[~encoder.varies]
        if self.absent_share:
            numbers[random.host.random(numbers.shape) < self.absent_share] = np.nan
        return replay, numbers


def with_real_spacing(new: Encoding, old: Encoding, rows: Source) -> Encoding:
    """Give Gaussian columns the grid of `old` and of real `rows`, since samples lie on none."""
    known, encoders = np.full(old.n_columns, np.inf), list(new.encoders)
    for encoder in _gaussian_encoders(old):
        known[encoder.columns] = np.where(encoder.spacing > 0, encoder.spacing, np.inf)
    for i, own in enumerate(new.encoders):
        if isinstance(own, GaussianEncoder):
            x = dense(take_columns(new.read(rows), own.columns)).astype(float)
            gaps = np.diff(np.sort(x, axis=0), axis=0)
            least = np.minimum(known[own.columns], gaps.min(0, where=gaps > 0, initial=np.inf))
            encoders[i] = replace(own, spacing=np.nan_to_num(least, posinf=0))
    return replace(new, encoders=encoders)


def _gaussian_encoders(encoding: Encoding) -> list[GaussianEncoder]:
    return [encoder for encoder in encoding.encoders if isinstance(encoder, GaussianEncoder)]
