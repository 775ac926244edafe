"""What a fitted estimator does with its weights."""
