"""Users' columns to statistics, and back: frames, types, labels and levels."""
