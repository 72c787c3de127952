"""Which variables of a dataset the source's `missing`, `scale`, `offset` and `units` apply to."""

from functools import cached_property
from typing import Any

from treefold_engine.errors import TreefoldError, brief, invalid, suggest
from treefold_engine.job.sources import Decode, Overrides, StoredSource
from treefold_engine.labels.cf_attributes import is_marker, shown
from treefold_engine.labels.variable import is_plain
from treefold_workers.formats.container import Container, StoredArray
from treefold_workers.sources.cf.packing import may_pack
from treefold_workers.sources.file_variable import data_variables


class DatasetDecode:
    """A single value is for the data variables that a job takes, and a map for those that it names."""

    def __init__(self, spec: StoredSource, first: Container) -> None:
        self._spec, self._first = spec, first
        self._single = spec.overrides_for(None)
        self._earlier: StoredArray | None = None
        for name in spec.named_variables:
            if not is_plain(name) or first.array(name) is None:
                raise invalid(f"{first.location} has no variable {brief(name)}. {suggest(name, first.names)}")
        if spec.variables == "*" and self._single.fields:  # Later, a refusal would only leave a variable out.
            for name in data_variables(first):
                self.take(name)

    def of(self, name: str | None) -> Decode:
        spec = self._spec
        if name and spec.named_variables:
            self._check_spelling(name.strip("/"))
        is_exempt = self._single.fields and name != spec.variable and name in self._describing
        return spec.only_by_name() if is_exempt else spec

    def take(self, name: str) -> None:
        """Note that the job uses a variable, and refuse it if a single value cannot suit all that it uses."""
        if self._single.fields and name not in self._describing and (array := self._first.array(name)):
            self._earlier = self._earlier or array
            _check_alike(self._earlier, array, self._single)

    @cached_property
    def _describing(self) -> set[str]:
        return set(self._first.names) - set(data_variables(self._first))

    def _check_spelling(self, name: str) -> None:
        """An array may answer to a name that its file does not list, and a map would then pass it by."""
        try:
            listed = self._first.names
        except TreefoldError:  # Not every store can be listed.
            return
        named = self._spec.named_variables
        others = [key for key in named if (key in listed) != (name in listed)]
        if others and name not in named and self._first.array(name) and name not in self._describing:
            raise invalid(
                f"{brief(name)} and {brief(others[0])} may be one variable of {self._first.location}. "
                "Name variables in the same way in the job and in the source's maps."
            )


def _check_alike(one: StoredArray, other: StoredArray, single: Overrides) -> None:
    for field in single.fields:
        if field != "units" and _storage(one, field) != _storage(other, field):
            raise invalid(
                f"{one.title} and {other.title} are stored in different ways, so one `{field}` may not suit "
                "both. Give it as a map from a variable's name to its value."
            )


def _storage(array: StoredArray, field: str) -> tuple[Any, ...]:
    """What two variables must share for one value of the field to mean the same in both."""
    bears_on = is_marker if field == "missing" else lambda name: name == "units" or may_pack(name)
    stated = {name: shown(value) for name, value in array.attrs.items() if bears_on(name)}
    return array.dtype.name, stated, str(array.fill) if field == "missing" else None
