"""log Z by annealing, inside regions that cover the model's modes."""
