"""Writing LLVM IR for lowered expressions and for memory access, at any vector width."""

import hashlib
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager

import numpy as np

from treefold_engine.dtypes import BOOL, DType
from treefold_engine.expr.functions import where
from treefold_engine.expr.nodes import COMPARISONS, Expr, walk
from treefold_workers.compute.compiler.function import Function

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

    def unless_all(self, holds: str) -> AbstractContextManager[None]:
        """A branch that is rarely taken: when any lane fails a condition."""
        bits = self.f.let(f"bitcast {self.type(BOOL)} {holds} to i{self.width}")
        return self.f.when(self.f.let(f"icmp ne i{self.width} {bits}, -1"), rarely=True)

    def _usually(self, choices: list[Expr], known: dict[Expr, str]) -> None:
        """Choices that share a condition share one branch."""
        chosen = Registers(self, choices)
        chosen.set(self.compute((each.args[1] for each in choices), known))
        with self.unless_all(known[choices[0].args[0]]):
            chosen.set(self.compute((where(*each.args) for each in choices), dict(known)))
        known.update(chosen.get())

    def _operation(self, expr: Expr, args: list[str]) -> str:
        result = self.type(expr.dtype)
        if expr.op == "const":
            return self._constant(expr)
        if expr.op == "table":
            return self._table(expr)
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
            case "entry":
                return self._entry(args[0], typed[1], expr.dtype)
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

    def _table(self, expr: Expr) -> str:
        content = expr.value
        name = f"@table{hashlib.sha256(content).hexdigest()[:16]}"
        escaped = "\\" + content.hex("\\")
        self.f.declarations[f'{name} = private constant [{len(content)} x i8] c"{escaped}", align 8'] = None
        return name

    def _entry(self, table: str, typed_index: str, dtype: DType) -> str:
        at = self.f.let(f"getelementptr {type_of(dtype)}, ptr {table}, {typed_index}")
        if self.width == 1:
            return self.f.let(f"load {type_of(dtype)}, ptr {at}, align {dtype.itemsize}")
        return self.f.call(
            f"llvm.masked.gather.{_suffix(dtype, self.width)}.v{self.width}p0",
            self.type(dtype),
            (f"<{self.width} x ptr>", at),
            ("i32", str(dtype.itemsize)),
            (self.type(BOOL), self._everywhere(BOOL, "true")),
            (self.type(dtype), "poison"),
        )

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
            if given.kind == "f":
                instruction = "fptrunc" if narrows else "fpext"
            else:
                instruction = "sitofp" if signed else "uitofp"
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
        offsets = self.f.let(f"mul {self.type(dtype)} {self.broadcast(str(stride), dtype)}, <{numbers}>")
        return self.f.let(f"add {self.type(dtype)} {self.broadcast(first, dtype)}, {offsets}")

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


class Registers:
    """Values that change across branches and loops."""

    def __init__(self, lanes: Lanes, exprs: Iterable[Expr]) -> None:
        self._f = lanes.f
        self._places = [(e, lanes.type(e.dtype), lanes.f.variable(lanes.type(e.dtype))) for e in exprs]

    def set(self, values: Iterable[str]) -> None:
        for (_, type_, place), value in zip(self._places, values, strict=True):
            self._f.do(f"store {type_} {value}, ptr {place}")

    def get(self) -> dict[Expr, str]:
        return {expr: self._f.let(f"load {type_}, ptr {place}") for expr, type_, place in self._places}
