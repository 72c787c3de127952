"""The text of one LLVM function: its values, variables, branches and loops."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Function:
    """The body of one function, as text. LLVM's passes turn its variables into registers."""

    def __init__(self) -> None:
        self.declarations: dict[str, None] = {}
        self._allocas: list[str] = []
        self._lines: list[str] = []

    @property
    def body(self) -> str:
        return "\n".join((*self._allocas, *self._lines, "ret void"))

    def do(self, instruction: str) -> None:
        self._lines.append(instruction)

    def let(self, instruction: str) -> str:
        name = f"%v{len(self._lines)}"
        self.do(f"{name} = {instruction}")
        return name

    def variable(self, type_: str) -> str:
        name = f"%m{len(self._allocas)}"
        self._allocas.append(f"{name} = alloca {type_}")
        return name

    def call(self, name: str, result: str, *args: tuple[str, str]) -> str:
        self.declarations[f"declare {result} @{name}({', '.join(type_ for type_, _ in args)})"] = None
        return self.let(f"call {result} @{name}({', '.join(map(' '.join, args))})")

    def plus(self, base: str, count: str, stride: str | int) -> str:
        return self.let(f"add i64 {base}, {self.let(f'mul i64 {count}, {stride}')}")

    @contextmanager
    def when(self, condition: str, rarely: bool = False) -> Iterator[None]:
        label, odds = f"b{len(self._lines)}", ', !prof !{!"branch_weights", i32 1, i32 2000}' * rarely
        self.do(f"br i1 {condition}, label %{label}.then, label %{label}.end{odds}\n{label}.then:")
        yield
        self.do(f"br label %{label}.end\n{label}.end:")

    @contextmanager
    def runs(self, start: str, stop: str, end_of: Callable[[str], str]) -> Iterator[tuple[str, str]]:
        """A loop over the parts of a range that is not empty. `end_of` takes a part's start."""
        label, counter = f"b{len(self._lines)}", self.variable("i64")
        self.do(f"store i64 {start}, ptr {counter}\nbr label %{label}.loop\n{label}.loop:")
        first = self.let(f"load i64, ptr {counter}")
        end = end_of(first)
        yield first, end
        more = self.let(f"icmp slt i64 {end}, {stop}")
        self.do(f"store i64 {end}, ptr {counter}")
        self.do(f"br i1 {more}, label %{label}.loop, label %{label}.end\n{label}.end:")

    @contextmanager
    def count(self, start: str, stop: str, step: int = 1) -> Iterator[str]:
        """A loop that runs at least once."""
        with self.runs(start, stop, lambda first: self.let(f"add nsw i64 {first}, {step}")) as (first, _):
            yield first

    def first_after(self, start: str, stop: str, is_found: Callable[[str], str]) -> str:
        """The first number past `start` that is found, or else `stop`."""
        label, counter = f"b{len(self._lines)}", self.variable("i64")
        self.do(f"store i64 {start}, ptr {counter}\nbr label %{label}.loop\n{label}.loop:")
        number = self.let(f"add nsw i64 {self.let(f'load i64, ptr {counter}')}, 1")
        self.do(f"store i64 {number}, ptr {counter}")
        is_inside = self.let(f"icmp slt i64 {number}, {stop}")
        self.do(f"br i1 {is_inside}, label %{label}.test, label %{label}.end\n{label}.test:")
        self.do(f"br i1 {is_found(number)}, label %{label}.end, label %{label}.loop\n{label}.end:")
        return number
