"""Numbers to the statistics of visible units and back: a file for each type of column."""
