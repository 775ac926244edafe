"""One training loop, and the four trainers that it drives."""
