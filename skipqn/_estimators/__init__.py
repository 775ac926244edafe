"""scikit-learn's protocol: parameters, input and fitted attributes."""
