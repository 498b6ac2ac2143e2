"""The drift alarm: river's ADWIN on the residual's share of each row."""

from collections.abc import Sequence

from ipca_stream.arrays import Floats

# ADWIN's bound has a term made for values of unit spread, and a share's is about a quarter.
_TO_UNIT_SPREAD = 4.0
_CONFIDENCE = 1e-4  # ADWIN's delta
_CHECK_EVERY = 8
_MEMORY = 1024  # rows


class Alarm:
    """Fires on a rise only. A fall is the model learning, which follows every real change.

    river's detector cannot be saved without pickle, so it is always what a fresh one becomes
    when given `fed`, and that list is the whole state.
    """

    def __init__(self, fed: Sequence[float] = ()) -> None:
        self._start(fed)

    def feed(self, shares: Floats) -> bool:
        if len(self.fed) >= 2 * _MEMORY:
            self._start(self.fed[-_MEMORY:])
        values = (_TO_UNIT_SPREAD * shares).tolist()
        self.fed += values
        rose = False
        for value in values:
            before = self._detector.estimation
            self._detector.update(value)
            rose |= self._detector.drift_detected and self._detector.estimation > before
        return rose

    def _start(self, fed: Sequence[float]) -> None:
        from river.drift import ADWIN  # takes a second, and most replays never need it

        self.fed: list[float] = list(fed)
        self._detector = ADWIN(delta=_CONFIDENCE, clock=_CHECK_EVERY)
        for value in fed:
            self._detector.update(value)
