"""Tight relations between a table's columns, which a second stage imposes on the RBM's rows."""

from .relations import Relations

__all__ = ["Relations"]
