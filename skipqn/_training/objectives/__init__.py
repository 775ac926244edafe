"""What a fit maximises, and the convex problem that each step sees of it."""
