"""How memory and threads are spent."""

from typing import NamedTuple


class Budget(NamedTuple):
    """What the batches under way may take."""

    memory: int
    threads: int
    prefetch: int | None

    def in_flight(self, batch_bytes: int) -> tuple[int, int]:
        """How many batches to work on at once, and how many to keep ready."""
        # One more is in the consumer's hands.
        room = max(1, self.memory // max(1, batch_bytes) - 1)
        working = max(1, min(self.threads, (room + 1) // 2))
        ready = min(self.threads, room - working) if self.prefetch is None else self.prefetch
        return working, ready

    def threads_for(self, batch_bytes: int) -> int:
        """For one batch: several, where too few batches fit in memory to keep all busy."""
        return -(-self.threads // self.in_flight(batch_bytes)[0])

    def less(self, nbytes: int) -> "Budget":
        return self._replace(memory=self.memory - nbytes)


ONE_THREAD = Budget(0, 1, None)
