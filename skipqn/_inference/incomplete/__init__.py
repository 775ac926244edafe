"""Inference given part of a row."""
