"""What is joined: each file alone or, where images differ in extent, those of one date together."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property, partial
from typing import NamedTuple

from treefold_engine.job.sources import Decode, StoredSource
from treefold_engine.labels.variable import Variable
from treefold_workers.formats.container import Container
from treefold_workers.formats.layouts.prefetch import side_by_side
from treefold_workers.sources.file_variable import (
    choose_variable,
    data_variables,
    leading_variable,
    ranks_of,
    readable_variable,
)
from treefold_workers.sources.frame import Frame, group_of, longest_series
from treefold_workers.sources.globs import Match
from treefold_workers.sources.holdings import Holdings, Renamed
from treefold_workers.sources.joining import Parts, plan_joining
from treefold_workers.sources.mosaics import Lattice, Mosaic
from treefold_workers.sources.ordering import is_dated
from treefold_workers.sources.patterns import VARIABLE, named_dimensions
from treefold_workers.sources.stacked import given_labels


class Led(NamedTuple):
    """The frame that all variables share, and the variable whose labels and files have laid it out."""

    frame: Frame
    leader: Variable


class Scenes:
    def __init__(
        self, files: list[Container], matches: list[Match], globs: list[int], spec: StoredSource, field: str
    ) -> None:
        """`globs` numbers the entry of `uri` that found each file."""
        self._globs, self._spec, self._field = globs, spec, field
        self.named = named_dimensions([match.fields for match in matches])
        self._lattice = Lattice.of(files)
        if VARIABLE in matches[0].fields:
            names = (str(match.fields[VARIABLE]) for match in matches)
            files = list(map(Renamed, files, names))
        for file in files[1:]:
            file.follow(files[0])
        self.files, self.holdings = files, Holdings(files)
        self._known: dict[tuple[str | None, bool], tuple[Decode, Parts]] = {}

    def parts(self, name: str | None, decode: Decode, allow_text: bool = True) -> Parts:
        """By the numbers of the scenes that have the variable."""
        known = self._known.get((name, allow_text))
        if known and known[0] == decode:
            return known[1]
        if name is not None and self.holdings.only is None:
            choose_variable(self.holdings, name)
        found = side_by_side(
            lambda scene: self._part(scene, name, decode, allow_text), self._scenes, self.holdings.remote
        )
        parts = {number: part for number, part in enumerate(found) if part}
        self._known[name, allow_text] = decode, parts
        return parts

    def frame_for(self, parts: Parts) -> Frame:
        """A variable that is in every scene lays it out itself, and no other is looked at."""
        return self._frame(parts, parts) if len(parts) == len(self._scenes) else self.led.frame

    @cached_property
    def led(self) -> Led:
        files = self.files
        name = None if files[0].only is not None else leading_variable(files[0])
        if name is None or all(side_by_side(partial(ranks_of, names=[name]), files, files[0].remote)):
            guides = parts = self.parts(name, self._as_leader(name))
        else:
            name, own = _leaders(files, self.holdings)
            parts, by_name = self.parts(name, self._as_leader(name)), self._spec.only_by_name()

            def guide(number: int) -> Variable:
                scene = self._scenes[number]
                found = parts.get(number) or self._part(scene, own[scene[0]], by_name, allow_text=True)
                assert found is not None
                return found

            guides = dict(enumerate(side_by_side(guide, range(len(self._scenes)), files[0].remote)))
        frame = self._frame(parts, guides)
        return Led(frame, frame.data(parts, group_of(name)))

    def _as_leader(self, name: str | None) -> Decode:
        """The job may not use its values, so what the source says of values need not suit them."""
        spec = self._spec
        if not (spec.overrides_for(None).fields or name in spec.named_variables):
            return spec
        units = dict(spec.units) if isinstance(spec.units, dict) else {}
        units.pop(name or "", None)
        return spec.only_by_name().model_copy(update={"units": units})

    def _frame(self, leading: Parts, guides: Parts) -> Frame:
        firsts = [scene[0] for scene in self._scenes]
        named = [each._replace(positions=[each.positions[n] for n in firsts]) for each in self.named]
        given = self._given and [self._given[n] for n in firsts]
        globs, in_turn = [self._globs[n] for n in firsts], list(guides.values())
        spec = self._spec.model_copy(update={"concat": self._concat})
        joining = plan_joining(in_turn, longest_series(leading, named), given, globs, spec, self._field)
        return Frame(in_turn, named, joining)

    @cached_property
    def _concat(self) -> int | str | None:
        """None where it names a dimension that the files have their places in already."""
        placed = [*(each.name for each in self.named), *(("y", "x", 0, 1, -1, -2) if self._lattice else ())]
        return None if self._spec.concat in placed and self._spec.labels is None else self._spec.concat

    @cached_property
    def _given(self) -> list[Variable] | None:
        labels, names = self._spec.labels, [str(file.location) for file in self.files]
        return None if labels is None else given_labels(labels, str(self._spec.concat), names)

    @cached_property
    def _scenes(self) -> list[list[int]]:
        """The numbers of each one's files."""
        dates = self._given if self._given and is_dated(self._given[0]) else None
        if self._lattice is None or (self._concat is not None and not dates):
            return [[number] for number in range(len(self.files))]
        scenes = defaultdict(list)
        for number in range(len(self.files)):
            date = dates[number].labels().values.item() if dates else None
            scenes[date, *(each.positions[number] for each in self.named)].append(number)
        return list(scenes.values())

    def _part(self, scene: list[int], name: str | None, decode: Decode, allow_text: bool) -> Variable | None:
        files = {n: self.files[n] for n in (scene[::-1] if self._spec.overlap == "last" else scene)}
        parts = {
            number: readable_variable(file, name, decode, allow_text)
            for number, file in files.items()
            if name is None or file.only is not None or file.array(name.strip("/"))
        }
        first = next(iter(parts.values()), None)
        if self._lattice is None or first is None or len(first.shape) < 2:
            return first
        if not (self._given or self._spec.overlap or any(is_dated(each.labels) for each in self.named)):
            self._lattice.check_are_tiles(list(parts))
        axes = {number: choose_variable(file, "x", decode.only_by_name()) for number, file in files.items()}
        return Mosaic(parts, axes, self._lattice)


def _leaders(files: Sequence[Container], holdings: Holdings) -> tuple[str, list[str | None]]:
    """Among files that differ in their variables: the one that leads them all, and one of each file."""
    names = [*data_variables(holdings), *holdings.aliases]
    kinds = {file.signature: file.exemplar for file in files}
    held = {kind: ranks_of(exemplar, names) for kind, exemplar in kinds.items()}
    counts = Counter(name for file in files for name in held[file.signature])

    def standing(name: str) -> tuple[bool, bool, int, int]:
        array = holdings.array(name)
        assert array is not None
        has_time = any("time" in dim.lower() for dim in array.dims or ())
        return has_time, counts[name] > 1, len(array.shape), counts[name]

    best = {  # A file may hold nothing but coordinates.
        kind: max(held[kind] or ranks_of(exemplar, exemplar.names), key=standing, default=None)
        for kind, exemplar in kinds.items()
    }
    return max(counts, key=standing), [best[file.signature] for file in files]
