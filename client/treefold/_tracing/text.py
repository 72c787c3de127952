"""Traced values written out as assignments, with what they share computed once."""

from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import count

from treefold._tracing.traced import Traced

MAX_INLINE_DEPTH = 12


class _Graph:
    """The distinct expressions under some values, numbered so that arguments come before their users."""

    def __init__(self, values: Iterable[Traced]) -> None:
        self.nodes: dict[tuple[str, tuple[int, ...]], int] = {}
        self.number: dict[int, int] = {}
        pending = list(values)[::-1]
        while pending:  # Not recursive: a loop in a traced function can build a long chain.
            value = pending[-1]
            if unseen := [argument for argument in value._arguments if id(argument) not in self.number]:
                pending += reversed(unseen)
                continue
            key = (value._template, tuple(self.number[id(argument)] for argument in value._arguments))
            self.number[id(pending.pop())] = self.nodes.setdefault(key, len(self.nodes))


def assignments(values: Mapping[str, Traced], taken: Iterable[str] = ()) -> str:
    """`name = expression` for each value, after any temporaries. An empty name gives a bare expression."""
    graph = _Graph(values.values())
    roots = {name: graph.number[id(value)] for name, value in values.items()}
    uses = Counter([*roots.values(), *(argument for _, arguments in graph.nodes for argument in arguments)])
    in_use = {*values, *taken}
    temporaries = (name for name in map("_t{}".format, count()) if name not in in_use)
    lines: list[str] = []
    texts: list[str] = []
    depths: list[int] = []
    for (template, arguments), node in graph.nodes.items():
        is_call = not template.startswith("(")
        text = template.format(*(_bare(texts[a]) if is_call else texts[a] for a in arguments))
        depth = 1 + max(depths[a] for a in arguments) if arguments else 0
        # A part may assign to a name that it also reads, so such a name is copied first.
        is_overwritten = roots.get(template, node) != node
        if is_overwritten or depth > MAX_INLINE_DEPTH or (arguments and uses[node] > 1):
            temporary = next(temporaries)
            lines.append(f"{temporary} = {_bare(text)}")
            text, depth = temporary, 0
        texts.append(text)
        depths.append(depth)
    lines += [
        f"{name} = {_bare(texts[node])}" if name else _bare(texts[node]) for name, node in roots.items()
    ]
    return "; ".join(lines)


def _bare(text: str) -> str:
    """Without the parentheses that every operator wears."""
    return text[1:-1] if text.startswith("(") else text
