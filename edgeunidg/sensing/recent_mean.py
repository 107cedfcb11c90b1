"""A mean that forgets."""


class RecentMean:
    """It starts as if it had `seen` so many values of that `mean`, and in time goes by about the last `span`."""

    def __init__(self, mean: float, seen: int, span: int) -> None:
        self.mean, self._seen, self._span = mean, seen, span

    def add(self, value: float) -> None:
        self._seen = min(self._seen + 1, self._span)
        self.mean += (value - self.mean) / self._seen
