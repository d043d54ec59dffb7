"""Which task with news the dispatcher turns to next. It matters only while it is behind."""

from collections import OrderedDict


class Agenda:
    """Interactive tasks go first, and then those whose state is at hand.

    So a long queue is worked off a few tasks at a time, and not read again for each of its steps.
    """

    def __init__(self) -> None:
        self._lines: list[OrderedDict[str, None]] = [OrderedDict() for _ in range(3)]
        self._interactive: set[str] = set()
        # Those being advanced now, and whether more news has come meanwhile.
        self._busy: dict[str, bool] = {}

    def hurry(self, subject: str) -> None:
        self._interactive.add(subject)

    def add(self, subject: str, is_at_hand: bool) -> None:
        if subject in self._busy:
            self._busy[subject] = True
        elif not any(subject in line for line in self._lines):
            line = 0 if subject in self._interactive else 1 if is_at_hand else 2
            self._lines[line][subject] = None

    def take(self, at_once: int) -> str | None:
        if len(self._busy) >= at_once or not (line := next(filter(None, self._lines), None)):
            return None
        subject, _ = line.popitem(last=False)
        self._busy[subject] = False
        return subject

    def done(self, subject: str) -> None:
        if self._busy.pop(subject):
            self.add(subject, is_at_hand=True)

    def forget(self, subject: str) -> None:
        """Its task has ended."""
        self._interactive.discard(subject)
        for line in self._lines:
            line.pop(subject, None)

    def unfinished(self) -> list[str]:
        return [subject for line in (self._busy, *self._lines) for subject in line]
