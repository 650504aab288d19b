"""Decides how many packets to leave out when a live capture comes faster than it can be read."""

from firstseen.flows.schema import SECOND

MAX_ONE_IN = 1024
SATURATED, RELAXED = 0.95, 0.4
"""Shares of the time spent working. Halving the sampling at most doubles the work."""
SECONDS_TO_TIGHTEN, SECONDS_TO_RELAX = 2, 5
LIVE_WITHIN = 30 * SECOND


class Governor:
    """A recording is never sampled: its writer can wait, and a link cannot."""

    def __init__(self) -> None:
        self.keep_one_in = 1
        self._since: tuple[int, float, int] | None = None
        self._saturated = self._relaxed = 0

    def observe(self, now: int, waited_seconds: float, packet_time: int) -> None:
        """`waited_seconds` is all the time so far that the reader spent waiting for input."""
        then, waited_then, packet_time_then = self._since = self._since or (now, waited_seconds, packet_time)
        if (elapsed := now - then) < SECOND:
            return
        self._since = (now, waited_seconds, packet_time)
        busy = 1 - (waited_seconds - waited_then) * SECOND / elapsed
        is_live = -SECOND < now - packet_time < LIVE_WITHIN or self.keep_one_in > 1
        catching_up = packet_time - packet_time_then > 1.2 * elapsed
        self._saturated = self._saturated + 1 if busy > SATURATED and is_live and not catching_up else 0
        self._relaxed = self._relaxed + 1 if busy < RELAXED else 0
        if self._saturated >= SECONDS_TO_TIGHTEN:
            self.keep_one_in = min(2 * self.keep_one_in, MAX_ONE_IN)
        elif self._relaxed >= SECONDS_TO_RELAX:
            self.keep_one_in, self._relaxed = max(self.keep_one_in // 2, 1), 0
