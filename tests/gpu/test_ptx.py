"""Every kernel that jobs launch is PTX that ptxas accepts, and that rounds as the CPU's code does."""

import math

import numpy as np
import pytest

from tests.gpu import ptxas
from tests.gpu.dry_run import launches_of
from tests.support import oracle
from tests.support.grids import globe, write
from tests.support.stores import chunked
from treefold_engine.dtypes import kind
from treefold_engine.errors import TreefoldError
from treefold_engine.ops.registry import OPS
from treefold_engine.planning.planner import MAX_GPU_FIELDS
from treefold_workers.compute.compiler.loop import word_names
from treefold_workers.compute.compiler.targets import ptx_kernel
from treefold_workers.compute.devices import threads

DTYPES = [*oracle.DTYPES, np.dtype("datetime64[s]"), np.dtype("timedelta64[ns]")]
SHAPE = (4, 130)


def custom(name, lift):
    return {
        "name": name,
        "init": "s = 0",
        "lift": f"s = {lift}",
        "merge": "s = a.s + b.s",
        "finish": "s",
        "check": False,
    }


def ops_for(dtype, operands=1, weighted=False):
    fitting = (op for op in OPS.values() if op.trace and op.operands == operands and kind(dtype) in op.kinds)
    able = (op for op in fitting if not weighted or (op.weights and dtype.kind not in "mM"))
    return [{"name": op.name, "bins": [0, 1]} if op.binned else op.name for op in able]


def layouts(dtype, root):
    """Fused ops share their kernels, so that a few jobs hold every op."""
    values = np.zeros(SHAPE, dtype)
    source, ops = chunked(root, values, SHAPE), ops_for(dtype)
    if dtype.kind not in "bmM":
        ops.append(custom("squares", "x * x + 1"))
    job, row = {"source": source, "op": ops, "skipna": True}, np.arange(SHAPE[1]) % 2
    yield job | {"axis": 1}
    yield job | {"axis": 1, "groupby": {"labels": chunked(root, row), "axis": [1]}}
    yield job | {"window": {"size": [1, 3], "padding": "same"}}
    yield job | {"window": {"size": [1, 40]}}
    if dtype.name in ("float32", "int64"):
        yield job | {"op": [op for op in ops if isinstance(op, str)], "scan": 1}
    if dtype.itemsize > 1 and dtype != oracle.BF16:
        yield job | {"axis": 1, "source": chunked(root, values.astype(dtype.newbyteorder()), SHAPE)}
    if ops := ops_for(dtype, weighted=True):
        yield job | {"op": ops, "axis": 1, "weights": chunked(root, row / 2), "where": chunked(root, row > 0)}
    if ops := ops_for(dtype, operands=2):
        yield job | {"op": ops, "axis": 1, "source": [source, source]}


def check(jobs, root):
    modules = {ptx_kernel(each.loop, each.variant) for job in jobs for each in launches_of(job, root)}
    assert modules
    ptxas.assemble(sorted(modules), root)
    assert not set().union(*map(ptxas.loosely_rounded, modules))
    return modules


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.slow
def test_every_op_in_every_layout(tmp_path, dtype):
    ptxas.find()
    check(layouts(dtype, tmp_path), tmp_path)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_reducers_arithmetic_is_neither_fused_nor_approximate(tmp_path, dtype):
    source = chunked(tmp_path, np.zeros(9, dtype))
    modules = check([{"source": source, "op": custom("fusable", "x * x + x")}], tmp_path)
    bits = dtype[-2:]
    assert any(f"mul.rn.f{bits}" in module for module in modules)
    assert not any("fma." in module for module in modules)
    lift = "1 / x + sqrt(x) + exp(x) + log(x) + x // 3 + x % 3 + floor(x) + float32(index // 3 % 7)"
    check([{"source": source, "op": custom("everything", lift)}], tmp_path)


def test_the_checks_can_fail(tmp_path):
    text = "mul.f32 a; add.rn.f64 b; div.full.f32 c; ex2.approx.f32 d; add.rn.ftz.f32 e; mul.lo.s64 f;"
    assert ptxas.loosely_rounded(text) == {"mul.f32", "div.full.f32", "ex2.approx.f32", "add.rn.ftz.f32"}
    with pytest.raises(AssertionError, match="frobnicate"):
        ptxas.assemble(
            [".version 7.0\n.target sm_70\n.address_size 64\n.entry kernel() { frobnicate; }"], tmp_path
        )


def wide(fields):
    """Custom reducers with this many fields of state in all."""
    ops = []
    for first in range(0, fields, 32):
        names = [f"s{number}" for number in range(first, min(first + 32, fields))]
        forms = {"init": "{0} = 0", "lift": "{0} = x + {1}", "merge": "{0} = a.{0} + b.{0}"}
        parts = {
            part: "; ".join(form.format(name, name[1:]) for name in names) for part, form in forms.items()
        }
        ops.append({"name": f"wide{first}", "finish": names[0], "check": False} | parts)
    return ops


def test_the_widest_state_that_is_planned_fits_a_kernels_parameters(tmp_path):
    # A scan between two others has the most views of a state. Each reducer also keeps a count.
    job = {"source": chunked(tmp_path, np.zeros((45, 45, 45), "int8")), "window": {"size": [40, 40, 40]}}
    fields = MAX_GPU_FIELDS - math.ceil(MAX_GPU_FIELDS / 33)
    loops = {each[:2] for each in launches_of(job | {"op": wide(fields)}, tmp_path)}
    module = ptx_kernel(*max(loops, key=lambda each: len(word_names(each[0]))))
    assert 4 * fields < module.count(".param .u64") <= threads.MOST_WORDS == 4096 // 8
    ptxas.assemble([module], tmp_path)
    with pytest.raises(TreefoldError, match=f"a GPU takes {MAX_GPU_FIELDS}"):
        launches_of(job | {"op": wide(MAX_GPU_FIELDS + 1)}, tmp_path)


def test_a_launch_with_too_many_parameters_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(threads, "MOST_WORDS", 12)
    with pytest.raises(TreefoldError, match=r"the limit is 12.*separate jobs"):
        launches_of({"source": chunked(tmp_path, np.zeros(9)), "op": "sum"}, tmp_path)


def test_regridding(tmp_path):
    source = write(tmp_path, "a.nc", globe(30, dtype="f4"))
    assert check([{"source": source, "of": "v.regrid(60, min_coverage=0.5)"}], tmp_path)
