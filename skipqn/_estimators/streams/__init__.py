"""`partial_fit`: a stream is one more source of rows for the training loop."""
