"""The ways to take one step."""
