"""A line that tells a job from its neighbours in a list, made from its checked JSON."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

LONGEST = 200
_MOST_ITEMS = 6
_CUT = "..."
"""Stands wherever something is left out."""


def title_of(job: Mapping[str, Any], fingerprint: str) -> str:
    """Where something is left out, the start of the request's fingerprint stands for it."""
    title = " ".join(_job(job).split())
    if len(title) <= LONGEST and _CUT not in title:
        return title
    suffix = f" #{fingerprint[:6]}"
    room = LONGEST - len(suffix)
    if len(title) > room:
        title = title[: room - len(_CUT)] + _CUT
    return title + suffix


def _graph(graph: Mapping[str, Any]) -> str:
    """Its last ops come first, as an analysis's last step does."""
    ops = dict.fromkeys(node["op"]["name"] for node in reversed(graph["nodes"]) if node["kind"] == "reduce")
    sources = [each["source"] for each in graph["sources"]]
    reads = [(node.get("name"), sources[node["source"]]) for node in graph["nodes"] if node["kind"] == "read"]
    stored = [(name, source) for name, source in reads if not {"data", "upload"} & set(source)] or reads[:1]
    names = _value(list(dict.fromkeys(name or "data" for name, _ in stored)))
    places = _value(list(dict.fromkeys(_source(source) for _, source in stored)))
    return f"{_value(list(ops) or ['values'])} of {names} in {places}, by xarray{_CUT}"


def _job(job: Mapping[str, Any]) -> str:
    if job.get("graph"):
        return _graph(job["graph"])
    source = " and ".join(map(_source, _listed(job.get("source"))))
    steps = job.get("steps")
    if not steps:
        operand = f"{_value(job['of'])} in {source}" if job.get("of") else source
        return _step(job, operand)
    # The last step and the source come first: they say what the job is for, and the rest may be cut.
    last, *earlier = (f"{name} = {_named_step(step)}" for name, step in reversed(steps.items()))
    subject = " ".join([last, *([f"in {source}"] if source else []), *_clauses(job)])
    return "; ".join([subject, *earlier])


def _named_step(step: Any) -> str:
    return step if isinstance(step, str) else _step(step, _value(step.get("of")))


def _step(step: Mapping[str, Any], operand: str) -> str:
    ops = ", ".join(map(_op, _listed(step.get("op"))))
    return " ".join([f"{ops} of {operand}" if ops else operand, *_clauses(step)])


def _clauses(step: Mapping[str, Any]) -> Iterator[str]:
    given = {field: value for field, value in step.items() if value is not None and field not in _SUBJECT}
    for field, (words, spell) in _CLAUSES.items():
        if field in given:
            yield f"{words} {spell(given.pop(field))}"
    if given:
        yield f"({_value(given)})"


def _op(op: Any) -> str:
    if isinstance(op, str):
        return op
    if op.get("merge"):
        return f"{op.get('as') or op['name']}({_CUT})"
    return _with_options(op, "name")


def _source(source: Any) -> str:
    if not isinstance(source, dict):
        return _value(source)
    if "uri" in source:
        files = _with_options(source, "uri", "variable", "variables")
        variables = source.get("variable") or source.get("variables")
        return f"{_value(variables)} in {files}" if variables else files
    if "job" in source:
        job = f"job {source['job'][:8]}"
        return f"{source['name']} of {job}" if source.get("name") else job
    if "coslat" in source:
        return f"cos({source['coslat']})"
    return f"inline data{_CUT}" if "data" in source else f"an upload{_CUT}"


def _keys(groupby: Any) -> str:
    return ", ".join(map(_key, _listed(groupby)))


def _key(key: Any) -> str:
    if isinstance(key, str):
        return key
    by = key.get("by") or _source(key.get("labels"))
    return _with_options({**key, "by": by}, "by", "labels")


def _selection(selection: Mapping[str, Any]) -> str:
    return ", ".join(f"{dim} {_range(chosen)}" for dim, chosen in selection.items())


def _range(chosen: Any) -> str:
    if not isinstance(chosen, dict) or "nearest" in chosen:
        return _value(chosen)
    words = {"start": "from", "stop": "to", "step": "every"}
    return " ".join(f"{word} {chosen[key]}" for key, word in words.items() if chosen.get(key) is not None)


def _inputs(inputs: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} = {_source(source)}" for name, source in inputs.items())


def _with_options(part: Mapping[str, Any], main: str, *told_elsewhere: str) -> str:
    told = (main, *told_elsewhere)
    options = {key: value for key, value in part.items() if key not in told and value is not None}
    return f"{_value(part[main])} ({_value(options)})" if options else _value(part[main])


def _value(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(key if item is True else f"{key} {_value(item)}" for key, item in value.items())
    if isinstance(value, list):
        shown = [_value(item) for item in value[:_MOST_ITEMS]]
        return ", ".join([*shown, _CUT] if len(value) > _MOST_ITEMS else shown) or "none"
    return str(value).lower() if isinstance(value, bool) else str(value)


def _listed(value: Any) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


_SUBJECT = ("source", "of", "op", "steps")
_CLAUSES: dict[str, tuple[str, Callable[[Any], str]]] = {
    "axis": ("over", _value),
    "groupby": ("by", _keys),
    "scan": ("running along", _value),
    "window": ("in windows of", _value),
    "sel": ("for", _selection),
    "isel": ("at positions", _selection),
    "where": ("where", _source),
    "weights": ("weighted by", _source),
    "inputs": ("with", _inputs),
}
