"""Expectations, samples, log Z and conditionals of a fixed model."""
