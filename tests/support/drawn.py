"""Random analyses, each beside its value in plain NumPy. It shares no code with the engine."""

import statistics
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import groupby

import numpy as np
import xarray as xr

DIMS = ("t", "y", "x")
DTYPES = ["float32", "float64", "float32", "int16", "uint8", "int64", "bool"]
GROUPS = 3


@dataclass(frozen=True)
class Drawn:
    """Its arrays have every dimension, at length 1 unless it is among `dims`."""

    text: str
    dims: frozenset
    values: np.ndarray
    gaps: np.ndarray
    unwanted: np.ndarray | bool = False
    """Gaps where a step's `where` is false of a valid element."""
    unpicked: np.ndarray | bool = False
    """Gaps where it is not true."""

    @property
    def is_whole(self):
        return self.values.dtype.kind in "biu"

    def labelled(self):
        values = np.where(self.gaps, np.nan, self.values.astype("float64"))
        return xr.DataArray(values, dims=DIMS).squeeze([dim for dim in DIMS if dim not in self.dims])


def made(text, values, gaps, *args):
    values, gaps = np.broadcast_arrays(values, gaps | (values != values), *(arg.gaps for arg in args))[:2]
    values = np.where(gaps, values.dtype.type(1), values)
    return Drawn(text, frozenset().union(*(arg.dims for arg in args)), values, gaps)


def spreading(template, function, in_int64=False):
    def apply(*args):
        widens = in_int64 and all(arg.is_whole for arg in args)
        values = function(*(arg.values.astype("int64") if widens else arg.values for arg in args))
        gaps = np.logical_or.reduce(np.broadcast_arrays(*(arg.gaps for arg in args)))
        return made(template.format(*(arg.text for arg in args)), values, gaps, *args)

    return template.count("{"), apply


def choice(test, yes, no):
    holds = test.values != 0
    text, gaps = f"where({test.text}, {yes.text}, {no.text})", np.where(holds, yes.gaps, no.gaps)
    return made(text, np.where(holds, yes.values, no.values), test.gaps | gaps, test, yes, no)


def filled(a, b):
    return made(f"fillna({a.text}, {b.text})", np.where(a.gaps, b.values, a.values), a.gaps & b.gaps, a, b)


FUNCTIONS = [
    spreading("({} + {})", np.add, in_int64=True),
    spreading("({} - {})", np.subtract, in_int64=True),
    spreading("(clip({}, 0, 9) * {})", lambda a, b: np.clip(a, 0, 9) * b, in_int64=True),
    spreading("({} / {})", np.divide),
    spreading("({} > {})", np.greater),
    spreading("(({} == 2) | ({} < 0.5))", lambda a, b: (a == 2) | (b < 0.5)),
    spreading("maximum({}, {})", np.maximum),
    spreading("sqrt(float32({}))", lambda a: np.sqrt(a.astype("float32"))),
    spreading("(3 - {})", lambda a: 3 - a, in_int64=True),
    spreading("isin({}, [0, 2])", lambda a: np.isin(a, [0, 2])),
    (1, lambda a: made(f"isnull({a.text})", a.gaps, False, a)),
    (2, filled),
    (3, choice),
]


def exactly(function):
    return lambda xs: float(function(list(map(Fraction, xs)))) if np.isfinite(xs).all() else sum(xs)


def as_float(dtype):
    return dtype if dtype.kind == "f" else np.dtype("float64")


def as_total(dtype):
    return {"b": "int64", "i": "int64", "u": "uint64"}.get(dtype.kind, dtype)


OPS = {
    "sum": (exactly(sum), as_total, 0),
    "mean": (exactly(statistics.mean), as_float, None),
    "median": (statistics.median, as_float, None),
    "count": (len, lambda _: "int64", 0),
    "any": (any, lambda _: "bool", False),
    "min": (min, np.dtype, None),
    "max": (max, np.dtype, None),
    "first": (lambda xs: xs[0], np.dtype, None),
    "last": (lambda xs: xs[-1], np.dtype, None),
    "mode": (lambda xs: min(statistics.multimode(xs)), np.dtype, None),
    "longest_run": (None, lambda _: "int64", 0),
}
"""The function of the valid elements, the dtype for an input's, and the value of no elements."""


def reduced(op, elements):
    """A missing element is None."""
    if op == "longest_run":
        return max((len(list(run)) for holds, run in groupby(map(bool, elements)) if holds), default=0)
    function, _, natural = OPS[op]
    valid = [x for x in elements if x is not None]
    return function(valid) if valid else natural


def is_unknown_total(gaps, unwanted, unpicked):
    """It had elements and none counts, unless only because `where` left out valid ones."""
    return gaps.size and gaps.all() and not (unwanted.any() and unpicked.all())


class Analysis:
    """`steps` is the job's field, and `values` has what each step should give."""

    def __init__(self, random, shape, steps):
        self.random, self.sizes = random, dict(zip(DIMS, shape, strict=True))
        self.stored, self.steps, self.values = {}, {}, {}
        self.known = [self._variable(name, DIMS if name < "c" else self._some(DIMS)) for name in "abcd"]
        self.keys = [self._variable(f"key{number}", self._some(DIMS), "int16") for number in range(2)]
        with np.errstate(all="ignore"):
            for number in range(steps):
                self.known.append(self._step(f"s{number}"))

    def write(self, path, random):
        """With chunks of its own for each variable."""
        dataset = xr.Dataset(self.stored)
        for variable in dataset.data_vars.values():
            variable.encoding["chunks"] = tuple(-(-n // int(random.integers(1, 5))) for n in variable.shape)
        dataset.to_zarr(path, zarr_format=2, consolidated=False)
        return str(path)

    def _pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def _some(self, dims):
        order = [str(dim) for dim in self.random.permutation(sorted(dims))]
        return order[: self.random.integers(1, len(order) + 1)]

    def _variable(self, name, dims, key_dtype=None):
        random, dtype = self.random, np.dtype(key_dtype or self._pick(DTYPES))
        shape = [length if dim in dims else 1 for dim, length in self.sizes.items()]
        values = random.normal(1, 2, shape) if dtype.kind == "f" else random.integers(0, GROUPS, shape)
        gaps = random.random(shape) < (0 if dtype.kind == "b" else self._pick([0, 0.1, 0.6]))
        attrs = {"_FillValue": dtype.type(99)} if gaps.any() and dtype.kind != "f" else {}
        stored = xr.Variable(DIMS, np.where(gaps, 99 if attrs else np.nan, values).astype(dtype), attrs)
        self.stored[name] = stored.squeeze([dim for dim in DIMS if dim not in dims]).transpose(*dims)
        return replace(made(name, values.astype(dtype), gaps), dims=frozenset(dims))

    def _expression(self, depth):
        if depth == 0:
            return self._pick([*self.known, *self.known[-1:] * 3])
        count, function = self._pick(FUNCTIONS)
        value = function(*(self._expression(self.random.integers(depth)) for _ in range(count)))
        return self._shifted(value) if value.dims and self.random.random() < 0.2 else value

    def _shifted(self, value):
        dim, steps = self._some(value.dims)[0], self._pick([-2, -1, 1, 3])
        axis = DIMS.index(dim)
        taken = np.arange(self.sizes[dim]) - steps
        is_outside = ((taken < 0) | (taken >= len(taken))).reshape([-1 if d == dim else 1 for d in DIMS])
        values, gaps = (each.take(taken, axis, mode="clip") for each in (value.values, value.gaps))
        return made(f"{value.text}.shift({dim}={steps})", values, gaps | is_outside, value)

    def _step(self, name):
        value, mask = self._expression(self.random.integers(3)), self._expression(self.random.integers(2))
        step = self.steps[name] = {"of": value.text}
        if self.random.random() < 0.3:
            step["where"] = mask.text
            unpicked = mask.gaps | (mask.values == 0)
            unwanted = unpicked & ~mask.gaps & ~value.gaps
            value = made("", value.values, value.gaps | unpicked, value, mask)
            value = replace(value, unwanted=unwanted, unpicked=unpicked)
        ways = [self._over_axes, self._over_axes, self._by_groups, self._in_windows, self._scanned]
        if value.dims and self.random.random() < 0.9:
            return self._pick(ways)(name, step, value)
        self.values[name] = value.labelled()
        return replace(value, text=name, unwanted=False, unpicked=False)

    def _op(self, step, dims):
        """Order is defined only along one dimension, whatever the order of an expression's."""
        ordered = ("first", "last", "longest_run") if len(dims) > 1 else ()
        sorting = ("median", "mode") if "scan" in step else ()
        step["op"] = self._pick([op for op in OPS if op not in (*ordered, *sorting)])

    def _cells(self, name, step, value, shape, members):
        """`members` gives the index of a cell's elements, or None if the cell is missing."""
        elements = np.where(value.gaps, None, value.values.astype(object))
        masks = value.gaps, value.unwanted, value.unpicked
        results = np.empty(shape, object)
        for cell in np.ndindex(*shape):
            index = members(cell)
            results[cell] = None if index is None else reduced(step["op"], elements[index].ravel().tolist())
            if index is not None and step["op"] in ("sum", "longest_run"):
                own = (np.broadcast_to(each, elements.shape)[index] for each in masks)
                results[cell] = None if is_unknown_total(*own) else results[cell]
        gaps = np.equal(results, None)
        values = np.where(gaps, 0, results).astype(OPS[step["op"]][1](value.values.dtype))
        return made(name, values, gaps, replace(value, gaps=gaps))

    def _kept(self, name, result):
        self.values[name] = result.labelled()
        return result

    def _over_axes(self, name, step, value):
        step["axis"] = dims = self._some(value.dims)
        self._op(step, dims)
        return self._kept(name, self._collapsed(name, step, value, lambda index: index))

    def _collapsed(self, name, step, value, narrowed):
        def members(cell):
            sides = zip(DIMS, cell, strict=True)
            return narrowed(tuple(slice(None) if dim in step["axis"] else at for dim, at in sides))

        shape = [1 if dim in step["axis"] else n for dim, n in zip(DIMS, value.gaps.shape, strict=True)]
        result = self._cells(name, step, value, shape, members)
        return replace(result, dims=value.dims - set(step["axis"]))

    def _grouped(self, step, value):
        """The value and each element's group, broadcast together."""
        key = self._pick(self.keys)
        step["groupby"] = {"by": key.text, "values": list(range(GROUPS)), "as": "group"}
        both = made("", value.values, value.gaps, value, key)
        value = replace(both, unwanted=value.unwanted, unpicked=value.unpicked)
        return key, value, np.broadcast_to(np.where(key.gaps, -1, key.values), value.gaps.shape)

    def _by_groups(self, name, step, value):
        """Later steps look the groups up again by the key."""
        key, value, labels = self._grouped(step, value)
        step["axis"] = dims = sorted({self._some(key.dims)[0], *self._some(value.dims)[1:]})
        self._op(step, dims)

        def of_group(group):
            def narrowed(index):
                is_member = np.zeros(labels.shape, bool)
                is_member[index] = labels[index] == group
                return is_member

            return self._collapsed(name, step, value, narrowed)

        groups = list(map(of_group, range(GROUPS)))
        self.values[name] = xr.concat([each.labelled() for each in groups], "group")
        values = np.choose(key.values, [each.values for each in groups])
        gaps = np.choose(key.values, [each.gaps for each in groups]) | key.gaps
        return made(f"{name}.sel(group={key.text})", values, gaps, key, groups[0])

    def _in_windows(self, name, step, value):
        dim, size = self._some(value.dims)[0], self._pick([2, 3, 9])
        padding, axis = self._pick(["trailing", "same_lower", "wrap"]), DIMS.index(dim)
        step["window"] = {"size": {dim: size}, "padding": padding}
        self._op(step, [dim])

        def members(cell):
            taps = cell[axis] + np.arange(size) - (size - 1 if padding == "trailing" else size // 2)
            length = self.sizes[dim]
            taps = taps % length if padding == "wrap" else taps[(taps >= 0) & (taps < length)]
            return (*cell[:axis], taps, *cell[axis + 1 :])

        return self._kept(name, self._cells(name, step, value, value.gaps.shape, members))

    def _scanned(self, name, step, value):
        step["scan"] = dim = self._some(value.dims)[0]
        axis, labels = DIMS.index(dim), np.zeros(value.gaps.shape)
        self._op(step, [dim])
        if self.random.random() < 0.5:
            _, value, labels = self._grouped(step, value)

        def members(cell):
            line = labels[(*cell[:axis], slice(cell[axis] + 1), *cell[axis + 1 :])]
            taken = np.flatnonzero(line == labels[cell])
            return None if labels[cell] < 0 else (*cell[:axis], taken, *cell[axis + 1 :])

        return self._kept(name, self._cells(name, step, value, value.gaps.shape, members))
