"""A Markov move that carries chains between modes.

On nearly deterministic data, single-unit moves never reach a rare cluster. Training would then
raise that cluster without end, since no chain is there to object. This move proposes states around
given centres, and takes them by iterated importance resampling, which keeps the model's
distribution exactly.
"""

from .._arrays.functions import as_type_of, logsumexp
from .._arrays.namespace import Array
from .._arrays.products import Factor
from .._arrays.random import Random
from .._model.rbm import RBM
from .sampler import Chains

# With longer lists, one lucky draw would capture many chains.
N_OFFERS = 4


def jump(model: RBM, chains: Chains, centres: Array, random: Random) -> tuple[Chains, Array]:
    """Offer the chains a pool of draws from the mixture of p(v | h), with h over `centres`.

    The centres are hidden states, and must not depend on these chains. Returns the new
    chains, and the share of them that jumped.
    """
    xp, size = model.place.xp, centres.shape[0]
    fields = model.visible_field(centres)
    parents = random.choice(model.place.full(size, 1.0), size)
    v = xp.concat([model.visible.draw(xp.take(fields, parents, axis=0), random), chains.v])
    hidden_field = model.hidden_field(v)
    log_offer = Factor(fields.T).times(v, -model.visible.log_normalizer(fields))
    log_weights = model.log_visible(v, hidden_field) - logsumexp(log_offer)
    own = model.place.arange(0, len(chains))[:, None]
    offers = (own * N_OFFERS + model.place.arange(0, min(size, N_OFFERS))) % size
    options = xp.concat([own + size, offers], axis=1)
    log_p = xp.reshape(xp.take(log_weights, xp.reshape(options, (-1,))), options.shape)
    choice = xp.take_along_axis(options, random.categorical(log_p)[:, None], axis=1)[:, 0]
    h = model.hidden.draw(xp.take(hidden_field, choice, axis=0), random)
    return Chains(xp.take(v, choice, axis=0), h), xp.mean(as_type_of(choice < size, h))
