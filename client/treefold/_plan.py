"""A job's plan, which prints as a few lines."""

from typing import Any

from treefold._html import sections_html
from treefold_engine.errors import human_bytes

Rows = list[tuple[str, ...]]


class Plan(dict[str, Any]):
    """A dictionary of the plan's fields."""

    def __repr__(self) -> str:
        lines = [f"<{self._title()}>"]
        for heading, rows in self._sections().items():
            widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
            lines.append(f"{heading}:")
            lines += ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        return sections_html(self._title(), self._sections())

    def _title(self) -> str:
        read, memory = (human_bytes(self.get(field, 0)) for field in ("bytes_read", "task_memory"))
        threads = f", on up to {_counted(self['parallelism'], 'thread')}" if "parallelism" in self else ""
        tasks = _counted(self.get("tasks", 0), "task")
        read += f", reusing {human_bytes(self['bytes_reused'])}," if self.get("bytes_reused") else ""
        return f"treefold.Plan: reads {read} in {tasks} of up to {memory} of memory{threads}"

    def _sections(self) -> dict[str, Rows]:
        sections: dict[str, Rows] = {
            "Passes": [_pass(number, each) for number, each in enumerate(self.get("passes", ()), 1)],
            "Outputs": [_output(name, each) for name, each in self.get("outputs", {}).items()],
            "Warnings": [(warning,) for warning in self.get("warnings", ())],
        }
        return {heading: rows for heading, rows in sections.items() if rows}


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _pass(number: int, described: dict[str, Any]) -> tuple[str, ...]:
    reads = f"reads {', '.join(described['reads']) or 'nothing'} ({human_bytes(described['bytes_read'])})"
    written = described["bytes_written"]
    return (
        f"{number}.",
        ", ".join(described["steps"]),
        reads,
        f"writes {human_bytes(written)} of scratch" if written else "",
    )


def _output(name: str, described: dict[str, Any]) -> tuple[str, ...]:
    sizes = ", ".join(
        f"{dim}: {size}" for dim, size in zip(described["dims"], described["shape"], strict=True)
    )
    return name, described["dtype"], f"({sizes})"
