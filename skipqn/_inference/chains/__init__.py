"""Markov chains: their moves, and draws from them."""
