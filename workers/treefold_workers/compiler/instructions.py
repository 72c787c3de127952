"""Writing LLVM IR for lowered expressions and for memory access, at any vector width."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import numpy as np

from treefold_engine.dtypes import BOOL, DType
from treefold_engine.expr.functions import where
from treefold_engine.expr.nodes import COMPARISONS, Expr, walk

# Per operation: the instruction for floats, signed integers, and unsigned integers or bools.
_BINARY = {
    "add": ("fadd", "add", "add"),
    "subtract": ("fsub", "sub", "sub"),
    "multiply": ("fmul", "mul", "mul"),
    "divide": ("fdiv", "", ""),
    "truncated_divide": ("", "sdiv", "udiv"),
    "bitwise_and": ("", "and", "and"),
    "bitwise_or": ("", "or", "or"),
    "bitwise_xor": ("", "xor", "xor"),
    "left_shift": ("", "shl", "shl"),
    "right_shift": ("", "ashr", "lshr"),
    "equal": ("fcmp oeq", "icmp eq", "icmp eq"),
    "not_equal": ("fcmp une", "icmp ne", "icmp ne"),
    "less": ("fcmp olt", "icmp slt", "icmp ult"),
    "less_equal": ("fcmp ole", "icmp sle", "icmp ule"),
    "greater": ("fcmp ogt", "icmp sgt", "icmp ugt"),
    "greater_equal": ("fcmp oge", "icmp sge", "icmp uge"),
}
_INTRINSICS = {"absolute": "fabs", "sqrt": "sqrt", "floor": "floor", "fma": "fma"}

# The exact remainder of finite a >= b > 0, by binary long division. A GPU's `frem` is only approximate.
_FMOD = """define internal double @long_remainder(double %a, double %b) {
entry:
  br label %grow
grow:
  %big = phi double [%b, %entry], [%twice, %grow]
  %twice = fadd double %big, %big
  %fits = fcmp ole double %twice, %a
  br i1 %fits, label %grow, label %shrink
shrink:
  %part = phi double [%big, %grow], [%half, %shrink]
  %rest = phi double [%a, %grow], [%next, %shrink]
  %less = fsub double %rest, %part
  %goes = fcmp oge double %rest, %part
  %next = select i1 %goes, double %less, double %rest
  %half = fmul double %part, 0.5
  %more = fcmp ogt double %part, %b
  br i1 %more, label %shrink, label %done
done:
  ret double %next
}"""


def type_of(dtype: DType, width: int = 1) -> str:
    scalar = {"b": "i1", "f": "float" if dtype.itemsize == 4 else "double"}.get(
        dtype.kind, f"i{8 * dtype.itemsize}"
    )
    return scalar if width == 1 else f"<{width} x {scalar}>"


def _suffix(dtype: DType, width: int) -> str:
    return f"{f'v{width}' if width > 1 else ''}{'f' if dtype.kind == 'f' else 'i'}{8 * dtype.itemsize}"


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
    def count(self, start: str, stop: str, step: int = 1) -> Iterator[str]:
        """A loop that runs at least once."""
        label, counter = f"b{len(self._lines)}", self.variable("i64")
        self.do(f"store i64 {start}, ptr {counter}\nbr label %{label}.loop\n{label}.loop:")
        current = self.let(f"load i64, ptr {counter}")
        yield current
        following = self.let(f"add nsw i64 {current}, {step}")
        more = self.let(f"icmp slt i64 {following}, {stop}")
        self.do(f"store i64 {following}, ptr {counter}")
        self.do(f"br i1 {more}, label %{label}.loop, label %{label}.end\n{label}.end:")


class Lanes:
    """Instructions on `width` lanes at once."""

    def __init__(self, function: Function, width: int) -> None:
        self.f = function
        self.width = width

    def type(self, dtype: DType) -> str:
        return type_of(dtype, self.width)

    def compute(self, roots: Iterable[Expr], known: dict[Expr, str]) -> list[str]:
        """Emit whatever the roots need beyond `known`, which must hold their variables, and which grows."""
        roots = list(roots)
        needed = walk(
            roots, lambda expr: () if expr in known else expr.args[: 2 if expr.op == "usually" else 3]
        )
        for each in needed:
            if each.op == "usually" and each not in known:
                self._usually([e for e in needed if e.op == "usually" and e.args[0] is each.args[0]], known)
            elif each not in known:
                known[each] = self._operation(each, [known[arg] for arg in each.args])
        return [known[root] for root in roots]

    def _usually(self, choices: list[Expr], known: dict[Expr, str]) -> None:
        """Choices that share a condition share one branch, which is taken if any lane fails it."""
        f, holds = self.f, known[choices[0].args[0]]
        places = [(f.variable(self.type(each.dtype)), self.type(each.dtype)) for each in choices]

        def keep(values: list[str]) -> None:
            for (place, type_), value in zip(places, values, strict=True):
                f.do(f"store {type_} {value}, ptr {place}")

        keep(self.compute((each.args[1] for each in choices), known))
        bits = f.let(f"bitcast {self.type(BOOL)} {holds} to i{self.width}")
        with f.when(f.let(f"icmp ne i{self.width} {bits}, -1"), rarely=True):
            keep(self.compute((where(*each.args) for each in choices), dict(known)))
        known.update(
            (each, f.let(f"load {t}, ptr {place}")) for each, (place, t) in zip(choices, places, strict=True)
        )

    def _operation(self, expr: Expr, args: list[str]) -> str:
        result = self.type(expr.dtype)
        if expr.op == "const":
            return self._constant(expr)
        given = expr.args[-1].dtype
        typed = [f"{self.type(arg.dtype)} {name}" for arg, name in zip(expr.args, args, strict=True)]
        if expr.op in _BINARY:
            instruction = _BINARY[expr.op]["fi".find(given.kind)]
            assert instruction and (expr.op in COMPARISONS or given == expr.dtype), expr.op
            return self.f.let(f"{instruction} {typed[0]}, {args[1]}")
        if expr.op in _INTRINSICS:
            name = f"llvm.{_INTRINSICS[expr.op]}.{_suffix(given, self.width)}"
            return self.f.call(name, result, *((result, arg) for arg in args))
        match expr.op:
            case "where":
                return self.f.let(f"select {', '.join(typed)}")
            case "negative":
                return self.f.let(
                    f"fneg {typed[0]}" if given.kind == "f" else f"sub {result} zeroinitializer, {args[0]}"
                )
            case "invert":
                return self.f.let(
                    f"xor {typed[0]}, {self._everywhere(given, 'true' if given == BOOL else '-1')}"
                )
            case "bitcast":
                return self.f.let(f"bitcast {typed[0]} to {result}")
            case "cast":
                return self._cast(args[0], given, expr.dtype)
            case "fmod":
                self.f.declarations[_FMOD] = None
                a, b = (self._each_lane(arg, given) for arg in args)
                return self._build(
                    given, lambda k: self.f.let(f"call double @long_remainder(double {a[k]}, double {b[k]})")
                )
        raise NotImplementedError(expr.op)

    def _everywhere(self, dtype: DType, literal: str) -> str:
        return literal if self.width == 1 else f"splat ({type_of(dtype)} {literal})"

    def _constant(self, expr: Expr) -> str:
        if expr.dtype.kind == "f":
            return self._everywhere(expr.dtype, f"0x{np.float64(expr.value).view(np.uint64):016X}")
        return self._everywhere(expr.dtype, str(expr.value).lower())

    def _cast(self, value: str, given: DType, wanted: DType) -> str:
        source, result = self.type(given), self.type(wanted)
        if source == result:
            return value
        if given.kind == "f" and wanted.kind != "f":
            name = f"llvm.fpto{'s' if wanted.kind == 'i' else 'u'}i.sat"
            return self.f.call(
                f"{name}.{_suffix(wanted, self.width)}.{_suffix(given, self.width)}", result, (source, value)
            )
        narrows, signed = wanted.itemsize < given.itemsize, given.kind == "i"
        if wanted.kind == "f":
            instruction = (
                ("fptrunc" if narrows else "fpext") if given.kind == "f" else "sitofp" if signed else "uitofp"
            )
        else:
            instruction = "trunc" if narrows else "sext" if signed else "zext"
        return self.f.let(f"{instruction} {source} {value} to {result}")

    def _build(self, dtype: DType, lane: Callable[[int], str]) -> str:
        if self.width == 1:
            return lane(0)
        vector = "poison"
        for k in range(self.width):
            vector = self.f.let(
                f"insertelement {self.type(dtype)} {vector}, {type_of(dtype)} {lane(k)}, i32 {k}"
            )
        return vector

    def _each_lane(self, value: str, dtype: DType) -> list[str]:
        if self.width == 1:
            return [value]
        return [self.f.let(f"extractelement {self.type(dtype)} {value}, i32 {k}") for k in range(self.width)]

    def _shuffle(self, vector: str, type_: str, picks: Iterable[int]) -> str:
        mask = ", ".join(f"i32 {pick}" for pick in picks)
        return self.f.let(f"shufflevector {type_} {vector}, {type_} poison, <{self.width} x i32> <{mask}>")

    def broadcast(self, scalar: str, dtype: DType) -> str:
        if self.width == 1:
            return scalar
        first = self.f.let(f"insertelement {self.type(dtype)} poison, {type_of(dtype)} {scalar}, i32 0")
        return self._shuffle(first, self.type(dtype), [0] * self.width)

    def ramp(self, first: str, stride: str | int, dtype: DType) -> str:
        """`first + lane * stride`."""
        if self.width == 1:
            return first
        numbers = ", ".join(f"{type_of(dtype)} {k}" for k in range(self.width))
        steps = self.f.let(f"mul {self.type(dtype)} {self.broadcast(str(stride), dtype)}, <{numbers}>")
        return self.f.let(f"add {self.type(dtype)} {self.broadcast(first, dtype)}, {steps}")

    def _lane_address(self, address: str, dtype: DType, lane: int, stride: str | int) -> str:
        return self.f.let(
            f"getelementptr {type_of(dtype)}, ptr {address}, i64 {self.f.plus('0', str(lane), stride)}"
        )

    def load(self, address: str, dtype: DType, stride: str | int, align: int) -> str:
        """Lanes that lie `stride` elements apart. Nothing beyond the last lane is touched."""

        def read(type_: str, at: str) -> str:
            return self.f.let(f"load {type_}, ptr {at}, align {align}")

        if self.width == 1 or stride == 0:
            return self.broadcast(read(type_of(dtype), address), dtype)
        if isinstance(stride, str):
            return self._build(
                dtype, lambda k: read(type_of(dtype), self._lane_address(address, dtype, k, stride))
            )
        span = type_of(dtype, (self.width - 1) * stride + 1)
        whole = read(span, address)
        return whole if stride == 1 else self._shuffle(whole, span, range(0, self.width * stride, stride))

    def prefetch(self, address: str, dtype: DType, stride: int, ahead: str) -> None:
        """Ask for the lines of a later load. It is only a hint, and cannot fault wherever it points."""
        self.f.declarations["declare void @llvm.prefetch.p0(ptr, i32, i32, i32)"] = None
        first = self.f.let(f"getelementptr i8, ptr {address}, i64 {ahead}")
        for line in range(0, self.width * stride * dtype.itemsize, 64):
            at = self.f.let(f"getelementptr i8, ptr {first}, i64 {line}")
            self.f.do(f"call void @llvm.prefetch.p0(ptr {at}, i32 0, i32 3, i32 1)")

    def store(self, value: str, address: str, dtype: DType, stride: str | int) -> None:
        if stride == 1 or self.width == 1:
            self.f.do(f"store {self.type(dtype)} {value}, ptr {address}, align {dtype.itemsize}")
            return
        for k, lane in enumerate(self._each_lane(value, dtype)):
            self.f.do(f"store {type_of(dtype)} {lane}, ptr {self._lane_address(address, dtype, k, stride)}")

    def swap_bytes(self, value: str, dtype: DType) -> str:
        whole = np.dtype(f"u{dtype.itemsize}")
        bits = self.f.let(f"bitcast {self.type(dtype)} {value} to {self.type(whole)}")
        bits = self.f.call(
            f"llvm.bswap.{_suffix(whole, self.width)}", self.type(whole), (self.type(whole), bits)
        )
        return self.f.let(f"bitcast {self.type(whole)} {bits} to {self.type(dtype)}")
