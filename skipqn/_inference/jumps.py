"""A Markov move that carries chains between modes.

On nearly deterministic data, single-unit moves never reach a rare cluster. Training would then
raise that cluster without end, since no chain is there to object. This move proposes states around
given centres, and takes them by iterated importance resampling, which keeps the model's
distribution exactly.
"""

from .._arrays.functions import logsumexp, sigmoid, softmax
from .._arrays.namespace import Array
from .._arrays.random import Random
from .._model.rbm import RBM
from .chains import Chains


def jump(model: RBM, chains: Chains, centres: Array, random: Random) -> tuple[Chains, Array]:
    """Offer the chains a pool of draws from the mixture of p(v | h), with h over `centres`.

    The centres are hidden states or means, and must not depend on these chains. Returns the new
    chains, and the mean probability of a jump.
    """
    xp, size = model.place.xp, centres.shape[0]
    fields = model.visible_field(centres)
    offsets = xp.sum(model.visible.log_normalizers(fields), axis=1)
    parents = random.choice(model.place.full(size, 1.0), size)
    v = xp.concat([model.visible.draw(xp.take(fields, parents, axis=0), random), chains.v])
    hidden_field = model.hidden_field(v)
    log_weights = model.log_visible(v, hidden_field) - logsumexp(v @ fields.T - offsets)
    offered, own = log_weights[:size], log_weights[size:]
    chance = sigmoid(logsumexp(offered) - own)[:, None]
    jumps = random.bernoulli(chance) > 0
    choice = random.choice(softmax(offered), own.shape[0])
    h = model.hidden.draw(xp.take(hidden_field, choice, axis=0), random)
    v = xp.take(v, choice, axis=0)
    return Chains(xp.where(jumps, v, chains.v), xp.where(jumps, h, chains.h)), xp.mean(chance)
