"""The time that a fit of several stages has left."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager


class Clock:
    """Ctrl-C ends the time at once, so the stages that remain wind up with what they have."""

    def __init__(self, max_time: float = math.inf) -> None:
        self._end = time.perf_counter() + max_time
        self.was_interrupted = False

    @property
    def seconds_left(self) -> float:
        return 0.0 if self.was_interrupted else max(0.0, self._end - time.perf_counter())

    @contextmanager
    def catching_interrupt(self) -> Iterator[None]:
        try:
            yield
        except KeyboardInterrupt:
            if self.was_interrupted:  # a second one does not wait
                raise
            self.was_interrupted = True

    def raise_interrupt(self) -> None:
        """Raise the interrupt that was caught, if one was."""
        if self.was_interrupted:
            raise KeyboardInterrupt
