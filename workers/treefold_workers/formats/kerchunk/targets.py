"""The files that references lead to."""

from treefold_engine.dtypes import Array
from treefold_engine.errors import TreefoldError, brief, unreadable
from treefold_workers.storage import Access, File, Location, Stamp
from treefold_workers.storage.files import FileRange
from treefold_workers.storage.urls import is_url


class Targets:
    """One process's view of them. Each is admitted by the roots before anything is asked of it."""

    def __init__(self, references: Location, access: Access) -> None:
        self._references, self._access = references, access
        self._locations: dict[str, Location] = {}
        self._files: dict[str, File] = {}

    def locate(self, url: str) -> Location:
        if url not in self._locations:
            is_absolute = is_url(url) or url.startswith("/")
            location = self._access.referred(url, self._references) if is_absolute else self._relative(url)
            self._locations[url] = location
        return self._locations[url]

    def _relative(self, path: str) -> Location:
        """Kerchunk writes a path as it was typed, and does not say from where."""
        beside = f"{self._references.parent}/{path.removeprefix('./')}"
        found: dict[str, Location] = {}
        for url in (beside, path):
            try:
                location = self._access.referred(url, self._references)
            except TreefoldError as error:
                refusal = error
            else:
                found[str(location)] = location
        if not found:
            raise refusal
        present = [place for place in found.values() if len(found) == 1 or place.stamp() is not None]
        if len(present) > 1:
            raise unreadable(
                f"{self._references} names {brief(path, 300)}, which could be {' or '.join(found)}. "
                "Write the references with absolute paths."
            )
        return next(iter(present or found.values()))

    def part(self, name: str, url: str, start: int = 0, length: int | None = None) -> File:
        if url not in self._files:
            location = self.locate(url)
            stamp = location.stamp()
            if stamp is None:  # Its chunks are lost, not absent.
                raise unreadable(f"{self._references} names {location}, which does not exist. Restore it.")
            self._files.setdefault(url, _Reopened(location, stamp))
        file = self._files[url]
        return FileRange(name, file, start, file.size if length is None else length)


class _Reopened(File):
    """Holds no descriptor, since references may name more files than a process can keep open."""

    def __init__(self, location: Location, stamp: Stamp) -> None:
        self.name = str(location)
        self.stamp = stamp
        self._location = location

    def view(self, start: int, length: int) -> Array:
        with self._location.open(self.stamp) as file:
            return file.view(start, length)
