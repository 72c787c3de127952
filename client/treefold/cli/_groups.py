"""`--groupby` and the flags that go with it."""

from typing import Any

from treefold.cli import _spelling as spelling
from treefold.cli._command import repeated
from treefold.cli._options import Text, Texts
from treefold_engine.errors import brief, invalid, suggest

ByKey = dict[str | None, list[str]]


def group_keys(
    groupby: Texts,
    freq: ByKey,
    bins: ByKey,
    labels: Text,
    labels_axis: Texts,
    first_file: str,
    shapes: dict[str, Any] | None,
) -> Any:
    names = [name for text in groupby or () for name in _names(text)]
    keys: list[dict[str, Any]] = [{"by": name} for name in names]
    if labels is not None:
        keys.append({"labels": spelling.source(labels, first_file)})
    if not keys and freq:
        keys.append({"by": next(iter(freq)) or "time"})
    if not keys and (bins or labels_axis):
        raise invalid("--bins goes with --groupby, --labels or a histogram, and --labels-axis with --labels.")
    if labels_axis:
        keys[-1]["axis"] = [spelling.dimension(text) for text in spelling.items(labels_axis)]
    for name, periods in freq.items():
        if len(periods) != 1:
            raise repeated("--freq")
        _key(keys, name, "--freq", periods)["freq"] = periods[0]
    for name, edges in bins.items():
        _key(keys, name, "--bins", edges)["bins"] = spelling.edges(edges)
    return spelling.one_or_more([*keys, shapes] if shapes else keys)


def _names(text: str) -> list[str]:
    """An expression's commas are its own."""
    return [text] if spelling.is_expression(text) else spelling.items([text])


def _key(keys: list[dict[str, Any]], name: str | None, flag: str, values: list[str]) -> dict[str, Any]:
    if name is None and len(keys) == 1:
        return keys[0]
    named = {key.get("by", "labels"): key for key in keys}
    if name is None:
        example = f"{flag} {next(iter(named))}={','.join(values)}"
        raise invalid(f"There are several keys. Say which one {flag} is for, as in {example}.")
    if name not in named:
        raise invalid(f"{flag} names {brief(name)}, which is no --groupby. {suggest(name, named)}")
    return named[name]
