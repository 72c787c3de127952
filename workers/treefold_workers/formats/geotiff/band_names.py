"""Which band of a file a name stands for, alone or among the files of a source."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence

from treefold_engine.errors import brief, invalid
from treefold_workers.storage import Location

_DATE = re.compile(r"(?<!\d)(19|20)\d\d([-_./t :]?\d{2,3})*(?!\d| ?nm)")


class BandNames:
    """Names are those of the source's first file. The others' bands are matched to it by description."""

    def __init__(self, location: Location, descriptions: Sequence[str]) -> None:
        self._location = location
        self._descriptions = [description.strip() for description in descriptions]
        self.numbered = {f"band_{number + 1}": number for number in range(len(descriptions))}
        self._first = self
        self._seen_at: dict[int, set[str]] = defaultdict(set)
        """What the source's files call the band in each place."""
        self.follow(self)

    def follow(self, first: BandNames) -> None:
        self._first = first
        for number, description in enumerate(self._descriptions):
            if description:
                first._seen_at[number].add(_undated(description))

    def find(self, name: str) -> int | None:
        """The band's place in this file, from 0."""
        first = self._first
        number = first.numbered.get(name)
        if number is None:
            numbers = [n for n, description in enumerate(first._descriptions) if description == name]
            if len(numbers) > 1:
                choice = " or ".join(f"band_{n + 1}" for n in numbers[:2])
                raise invalid(
                    f"{first._location} has several bands described as {brief(name)}. Use {choice}."
                )
            if not numbers:
                return None
            (number,) = numbers
        return number if first is self else self._matching(number)

    def _matching(self, number: int) -> int | None:
        first = self._first
        wanted = first._descriptions[number]
        own = self._descriptions[number] if number < len(self._descriptions) else None
        for key in (str.casefold, _undated) if wanted else ():
            found = [n for n, each in enumerate(self._descriptions) if each and key(each) == key(wanted)]
            if number in found:
                return number
            if len(found) == 1:
                return found[0]
        if not wanted and own is None:
            return None
        if own is not None and not (wanted and own) and self._keeps_its_place(number):
            return number
        raise invalid(
            f"The files do not fit together: it is not known which band of {self._location} "
            f"({self._listing()}) is band_{number + 1} of {first._location} ({first._listing()}). "
            "Give the same band the same description in every file, as `rio edit-info --description` does."
        )

    def _keeps_its_place(self, number: int) -> bool:
        """A band with no description goes by its place, unless the files show that bands move."""
        seen_at = self._first._seen_at
        here = seen_at.get(number, set())
        return len(here) < 2 and not any(here & there for n, there in seen_at.items() if n != number)

    def _listing(self) -> str:
        shown = [brief(each) if each else "no description" for each in self._descriptions[:12]]
        return ", ".join(shown + ["..."] * (len(self._descriptions) > 12))


def _undated(description: str) -> str:
    """Some writers put each scene's date in its bands' descriptions."""
    return _DATE.sub("#", description.casefold())
