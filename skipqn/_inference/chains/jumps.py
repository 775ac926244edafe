"""A Markov move that carries chains between modes.

On nearly deterministic data, single-unit moves never reach a rare cluster. Training would then
raise that cluster without end, since no chain is there to object. This move proposes states around
given centres, and takes them by iterated importance resampling, which keeps the model's
distribution exactly.
"""

from ..._arrays.functions import as_type_of, logsumexp
from ..._arrays.namespace import Array
from ..._arrays.random import Random
from ..._model.independent import Independent
from ..._model.rbm import RBM
from .sampler import Chains

# With longer lists, one lucky draw would capture many chains.
N_OFFERS = 4


def jump(model: RBM, chains: Chains, centres: Array, random: Random) -> tuple[Chains, Array]:
    """Offer the chains a pool of draws from the mixture of p(v | h), with h over `centres`.

    The centres are hidden states, and must not depend on these chains. Returns the new
    chains, and the share of them that jumped.
    """
    place, xp = model.place, model.place.xp
    n_pooled = centres.shape[0]
    mixture = Independent(model.visible, model.visible_field(centres))
    pool = mixture.take(random.choice(place.full(n_pooled, 1.0), n_pooled)).draw(random)
    v = xp.concat([pool, chains.v])
    hidden_field = model.hidden_field(v)
    log_weights = model.log_visible(v, hidden_field) - logsumexp(mixture.log_p_of_each(v))

    # Each chain chooses between its own state and a few of the pool's.
    numbers = place.arange(0, len(chains))[:, None]
    offers = (numbers * N_OFFERS + place.arange(0, min(n_pooled, N_OFFERS))) % n_pooled
    options = xp.concat([numbers + n_pooled, offers], axis=1)
    log_p = xp.reshape(xp.take(log_weights, xp.reshape(options, (-1,))), options.shape)
    choice = xp.take_along_axis(options, random.categorical(log_p)[:, None], axis=1)[:, 0]
    h = model.hidden.draw(xp.take(hidden_field, choice, axis=0), random)
    return Chains(xp.take(v, choice, axis=0), h), xp.mean(as_type_of(choice < n_pooled, h))
