"""A finished result as callers ask for it: as values, tables, plots and files."""

from collections.abc import Iterator
from typing import Any

from treefold_engine.errors import brief, invalid, suggest
from treefold_engine.labels.label_text import json_ready
from treefold_service.exports import FORMATS, export
from treefold_service.exports.as_json import labels_of
from treefold_service.exports.excerpt import Excerpt
from treefold_workers.results import StoredResult


class ServedResult(StoredResult):
    def values(self, name: str) -> Any:
        """A small output, as nested lists that are ready for JSON."""
        with self.undisturbed():
            return json_ready(self.output(name).array.read())

    def labels(self, name: str) -> dict[str, Any]:
        """An output's dimensions, coordinates and attributes, ready for JSON."""
        with self.undisturbed():
            return labels_of(self.output(name))

    def table(self, name: str, box: str | None) -> dict[str, Any]:
        """The labels and values of a box of an output, as text."""
        with self.undisturbed():
            return Excerpt.of(self.output(name), box).table()

    def view(self, name: str, box: str | None, **options: Any) -> dict[str, Any]:
        """A plot of a box of an output."""
        from treefold_service.exports import view

        with self.undisturbed():
            return view.draw(Excerpt.of(self.output(name), box), **options)

    def export(self, name: str | None, format: str) -> tuple[str, Iterator[bytes]]:
        """The media type and bytes of a file with one output, or with all. Refusals come before any byte."""
        if format not in FORMATS:
            raise invalid(f"Unknown format {brief(format)}. {suggest(format, FORMATS)}", "format")
        chosen = list(self.outputs.values()) if name is None else [self.output(name)]
        with self.undisturbed():
            pieces = export(chosen, format, named=name is None)
        return FORMATS[format], self._checked(pieces)

    def _checked(self, pieces: Iterator[bytes]) -> Iterator[bytes]:
        while True:
            with self.undisturbed():
                piece = next(pieces, None)
            if piece is None:
                return
            yield piece
