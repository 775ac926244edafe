"""The user's containers and values, to numbers and back."""
