"""Which band of a file a name stands for, alone or among the files of a source."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from treefold_engine.errors import brief, invalid
from treefold_engine.labels.variable import is_plain
from treefold_workers.storage import Location

_DATE = re.compile(r"(?<!\d)(19|20)\d\d([-_./t :]?\d{2,3})*(?!\d| ?nm)")


class BandNames:
    """Names are those of the source's first file. The others' bands are matched to it by description."""

    def __init__(self, location: Location, descriptions: Sequence[str]) -> None:
        self._location = location
        self._descriptions = [description.strip() for description in descriptions]
        self._numbered = {f"band_{number + 1}": number for number in range(len(descriptions))}
        self._first = self
        self._seen_at: dict[int, set[str]] = defaultdict(set)
        """What the source's files call the band in each place."""
        self.follow(self)

    def follow(self, first: BandNames) -> None:
        self._first = first
        for number, description in enumerate(self._descriptions):
            if description:
                first._seen_at[number].add(_undated(description))

    @property
    def signature(self) -> tuple[str, ...]:
        return tuple(map(_undated, self._descriptions))

    @property
    def described(self) -> list[str]:
        """The descriptions that can serve as names."""
        counts = Counter(self._descriptions)
        return [each for each, count in counts.items() if count == 1 and is_plain(each) and "/" not in each]

    @property
    def names(self) -> list[str]:
        """The first file's bands go by number. One that it lacks goes by its description, if it has one."""
        if self._first is self:
            return list(self._numbered)
        return [name for name in (*self._numbered, *self.described) if self._further(name) is not None]

    def find(self, name: str) -> int | None:
        """The band's place in this file, from 0."""
        first = self._first
        number = first._numbered[name] if name in first._numbered else first._described_as(name)
        if number is None or first is self:
            return number if first is self else self._further(name)
        return self._matching(number, is_by_number=name in first._numbered)

    def _described_as(self, name: str) -> int | None:
        numbers = [n for n, description in enumerate(self._descriptions) if description == name]
        if len(numbers) > 1:
            choice = " or ".join(f"band_{n + 1}" for n in numbers[:2])
            raise invalid(f"{self._location} has several bands described as {brief(name)}. Use {choice}.")
        return numbers[0] if numbers else None

    def _further(self, name: str) -> int | None:
        """A band that the first file lacks."""
        first = self._first
        if name in first._numbered or _undated(name) in first.signature:
            return None
        if (number := self._numbered.get(name)) is not None:
            return None if self._descriptions[number] else number
        spellings = (each for each in self._descriptions if each.casefold() == name.casefold())
        return self._described_as(next(spellings, name))

    def _matching(self, number: int, is_by_number: bool) -> int | None:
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
        # A file with other bands lacks this one. With none in common, it may only call them otherwise.
        is_lacking = wanted and all(self._descriptions) and _undated(wanted) not in self.signature
        if is_lacking and (not is_by_number or set(self.signature) & set(first.signature)):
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
