"""Writing small native functions on 64-bit words, for the work around kernels: reading and decoding.

A routine gives 1 if it did all its work, and 0 as soon as something that it requires does not hold.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

from treefold_workers.compute.compiler.function import Function


@dataclass(frozen=True, eq=False)
class Word:
    """A number or an address. It has no sign, so -1 is larger than any length. A comparison gives 0 or 1."""

    routine: Routine
    name: str

    def __str__(self) -> str:
        return self.name

    def _with(self, instruction: str, other: Word | int) -> Word:
        return self.routine.word(f"{instruction} i64 {self}, {other}")

    def _compared(self, how: str, other: Word | int) -> Word:
        return self.routine.word(f"zext i1 {self._with(f'icmp {how}', other)} to i64")

    def __add__(self, other: Word | int) -> Word:
        return self._with("add", other)

    def __sub__(self, other: Word | int) -> Word:
        return self._with("sub", other)

    def __mul__(self, other: Word | int) -> Word:
        return self._with("mul", other)

    def __floordiv__(self, other: Word | int) -> Word:
        return self._with("udiv", other)

    def __and__(self, other: Word | int) -> Word:
        return self._with("and", other)

    def __or__(self, other: Word | int) -> Word:
        return self._with("or", other)

    def __eq__(self, other: Word | int) -> Word:  # type: ignore[override]
        return self._compared("eq", other)

    def __ne__(self, other: Word | int) -> Word:  # type: ignore[override]
        return self._compared("ne", other)

    def __le__(self, other: Word | int) -> Word:
        return self._compared("ule", other)

    def __ge__(self, other: Word | int) -> Word:
        return self._compared("uge", other)

    def __bool__(self) -> bool:
        raise TypeError("A word has no value until its routine runs. Use `provided` or `require`.")

    @property
    def pointer(self) -> str:
        return self.routine.let(f"inttoptr i64 {self} to ptr")

    @property
    def is_set(self) -> str:
        return self.routine.let(f"icmp ne i64 {self}, 0")

    def load(self, size: int = 8) -> Word:
        """The number of so many bytes that lies at this address."""
        value = self.routine.word(f"load i{8 * size}, ptr {self.pointer}, align 1")
        return value if size == 8 else self.routine.word(f"zext i{8 * size} {value} to i64")

    def loads(self, count: int) -> list[Word]:
        return [(self + 8 * number).load() for number in range(count)]

    def store(self, value: Word | int) -> None:
        self.routine.do(f"store i64 {value}, ptr {self.pointer}, align 1")


class Routine(Function):
    def __init__(self, name: str, arguments: int) -> None:
        super().__init__()
        self.name = name
        self.arguments = [Word(self, f"%a{number}") for number in range(arguments)]

    def word(self, instruction: str) -> Word:
        return Word(self, self.let(instruction))

    def choose(self, condition: Word, yes: Word | int, no: Word | int) -> Word:
        return self.word(f"select i1 {condition.is_set}, i64 {yes}, i64 {no}")

    def least(self, a: Word, b: Word | int) -> Word:
        return self.choose(a <= b, a, b)

    def local(self, size: int = 8) -> Word:
        """The address of so many bytes on the stack."""
        return self.word(f"ptrtoint ptr {self.variable(f'[{size} x i8], align 8')} to i64")

    def text(self, text: str) -> Word:
        name = f"@text{text.encode().hex()}"
        self.declarations[f'{name} = private constant [{len(text) + 1} x i8] c"{text}\\00"'] = None
        return self.word(f"ptrtoint ptr {name} to i64")

    def invoke(self, function: Routine | Word | str, *arguments: Word | int, fixed: int = 0) -> Word:
        """Call a routine, an address, or the C library's function of this name. One that takes any number
        of arguments has `fixed` ones first."""
        types = ", ".join(["i64"] * (fixed or len(arguments)) + ["..."] * bool(fixed))
        if isinstance(function, Word):
            callee = function.pointer
        elif isinstance(function, Routine):
            callee = f"@{function.name}"
            self.declarations.update(dict.fromkeys(function.pieces("internal")))
        else:
            callee = f"@{function}"
            self.declarations[f"declare i64 {callee}({types}) nobuiltin"] = None
        return self.word(f"call i64 ({types}) {callee}({', '.join(f'i64 {each}' for each in arguments)})")

    def as_int(self, word: Word) -> Word:
        """What a function gave as a C `int`."""
        return self.word(f"sext i32 {self.let(f'trunc i64 {word} to i32')} to i64")

    def give(self, value: Word | int) -> None:
        self.do(f"ret i64 {value}\nb{len(self._lines)}.after:")

    def provided(self, condition: Word) -> AbstractContextManager[None]:
        return self.when(condition.is_set)

    def require(self, *conditions: Word) -> None:
        for condition in conditions:
            with self.provided(condition == 0):
                self.give(0)

    @contextmanager
    def each(self, start: Word | int, stop: Word | int, step: int = 1) -> Iterator[Word]:
        with self.when(self.let(f"icmp slt i64 {start}, {stop}")):  # noqa: SIM117
            with self.count(str(start), str(stop), step) as number:
                yield Word(self, number)

    def pieces(self, linkage: str = "") -> list[str]:
        arguments = ", ".join(f"i64 {each}" for each in self.arguments)
        body = "\n".join((*self._allocas, *self._lines, "ret i64 1"))
        return [*self.declarations, f"define {linkage} i64 @{self.name}({arguments}) nounwind {{\n{body}\n}}"]
