"""The four estimators, which differ only in their parameters and their solver."""
