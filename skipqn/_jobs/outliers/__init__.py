"""The outlier detector."""
