"""One estimator for each job, built on the RBMs."""
