"""Nodes written out as a job. What is used twice, or grows long, becomes a step."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import count
from typing import Any

from treefold._lazy.nodes import Call, Input, Member, Node, Step, quoted

MOST_DEPTH = 12
MOST_CHARACTERS = 2000
"""Of an expression that is written inside another. Three of them still fit the service's limit."""


def write_job(outputs: Mapping[str, Node]) -> dict[str, Any]:
    writer = _Writer(outputs)
    steps = {name: writer.step_for(node) for name, node in outputs.items()}
    job = {"source": writer.source, "inputs": writer.inputs, "steps": writer.steps, "outputs": steps}
    return {field: value for field, value in job.items() if value}


class _Writer:
    def __init__(self, outputs: Mapping[str, Node]) -> None:
        nodes = _in_order(outputs.values())
        members = [node for node in nodes if isinstance(node, Member)]
        self.source = members[0].dataset if members else None
        self.inputs: dict[str, Any] = {}
        self.steps: dict[str, Any] = {}
        self._taken = {*outputs, *(name for member in members for name in member.siblings)}
        self._uses = Counter(part for node in nodes for part in _parts(node))
        self._texts: dict[Node, str] = {}
        self._depths: Counter[Node] = Counter()
        for node in nodes:
            self._texts[node] = self._text(node)

    def step_for(self, node: Node) -> str:
        text = self._texts[node]
        return text if text in self.steps else self._named(self.steps, "value", _bare(text))

    def _text(self, node: Node) -> str:
        match node:
            case Member(dataset=dataset, name=name) if dataset == self.source:
                return quoted(name)
            case Member(dataset=dataset, name=name):
                return f"{self._named(self.inputs, 'dataset', dataset)}.{quoted(name)}"
            case Input(source=source):
                return self._named(self.inputs, "array", source)
            case Step(title=title, fields=fields):
                return self._named(self.steps, title, {key: self._field(key, fields[key]) for key in fields})
            case Call():
                return self._expression(node)

    def _expression(self, call: Call) -> str:
        texts = [self._texts[argument] for argument in call.arguments]
        text = call.template.format(*(map(_bare, texts) if _is_plain_call(call.template) else texts))
        depth = 1 + max((self._depths[argument] for argument in call.arguments), default=-1)
        if depth > MOST_DEPTH or len(text) > MOST_CHARACTERS or (depth > 1 and self._uses[call] > 1):
            return self._named(self.steps, "value", _bare(text))
        self._depths[call] = depth
        return text

    def _field(self, name: str, value: Any) -> Any:
        # Outside `of`, a coordinate's name would mean that of the step's own operand.
        spell = (lambda node: _bare(self._texts[node])) if name == "of" else self.step_for
        return _replaced(value, spell)

    def _named(self, table: dict[str, Any], title: str, value: Any) -> str:
        """The name of `value` in `table`, which gains it unless it has its equal."""
        for name, known in table.items():
            if _is_same(known, value):
                return name
        names = (f"{title}_{number}" for number in count(1))
        name = next(name for name in names if name not in self._taken)
        self._taken.add(name)
        table[name] = value
        return name


def _is_same(a: Any, b: Any) -> bool:
    if type(a) is not type(b):
        return False
    return bool(a.dtype == b.dtype and a.identical(b) if hasattr(a, "identical") else a == b)


def _in_order(roots: Iterable[Node]) -> list[Node]:
    """Each node once, after its parts. Not recursive: a loop can build a long chain."""
    done: dict[Node, None] = {}
    pending = list(roots)[::-1]
    while pending:
        unseen = [part for part in _parts(pending[-1]) if part not in done]
        if unseen:
            pending += reversed(unseen)
        else:
            done[pending.pop()] = None
    return list(done)


def _parts(node: Node) -> Iterator[Node]:
    if isinstance(node, Call):
        yield from node.arguments
    elif isinstance(node, Step):
        found: list[Node] = []
        _replaced(dict(node.fields), found.append)
        yield from found


def _replaced(value: Any, spell: Callable[[Node], Any]) -> Any:
    if isinstance(value, Node):
        return spell(value)
    if isinstance(value, dict):
        return {key: _replaced(item, spell) for key, item in value.items()}
    return [_replaced(item, spell) for item in value] if isinstance(value, list) else value


def _is_plain_call(template: str) -> bool:
    name, _, arguments = template.partition("(")
    return name.isidentifier() and not arguments.strip("{}, )")


def _bare(text: str) -> str:
    """Without the parentheses round the whole, if it has them."""
    if "'" in text or '"' in text or "`" in text:  # They may hold parentheses of their own.
        return text
    depth = 0
    for position, letter in enumerate(text):
        depth += (letter == "(") - (letter == ")")
        if depth == 0:
            return text[1:-1] if 0 < position == len(text) - 1 else text
    return text
