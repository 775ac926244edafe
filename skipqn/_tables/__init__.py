"""Translate between the user's values and the statistics of each type of visible unit."""

from .binary import BinaryEncoder
from .categorical import CategoricalEncoder
from .encoder import Encoder
from .gaussian import GaussianEncoder

ENCODERS: dict[str, type[Encoder]] = {
    encoder.name: encoder for encoder in (BinaryEncoder, GaussianEncoder, CategoricalEncoder)
}
