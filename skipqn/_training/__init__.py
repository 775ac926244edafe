"""Training: objectives say what is maximised, solvers take one step, and control runs a fit."""
