"""Unit types, parameters and free energy."""
