import re

import pytest

from tests.gpu import ptxas
from treefold_engine.errors import TreefoldError
from treefold_engine.job.specs import OpSpec
from treefold_workers.compute.kernels.listing import kernel_listing

KERNELS = ["fill", "fold", "merge", "finish"]
PEAK = OpSpec(name="peak", init="i = -1", lift="i = index if x > 0 else -1", merge="i = maximum(a.i, b.i)")


@pytest.mark.parametrize(
    ("target", "definition"),
    [("llvm", r"^define .*@(\w+)\("), ("asm", r"^_?(f\w+|merge):"), ("ptx", r"\.entry (\w+)\(")],
)
def test_one_module_holds_the_four_kernels(target, definition):
    text = kernel_listing(OpSpec(name="sum"), ["float32"], target)
    assert re.findall(definition, text, re.MULTILINE) == KERNELS


@pytest.mark.parametrize(
    ("op", "dtypes"),
    [(OpSpec(name="sum"), ["float32"]), (OpSpec(name="corr"), ["int8", "bfloat16"]), (PEAK, ["float64"])],
)
def test_listed_ptx_assembles(tmp_path, op, dtypes):
    module = kernel_listing(op, dtypes, "ptx")
    ptxas.assemble([module], tmp_path)
    assert not ptxas.loosely_rounded(module)


def test_one_dtype_serves_both_operands():
    assert "fold" in kernel_listing(OpSpec(name="cov"), ["float32"], "ptx")


@pytest.mark.parametrize(
    ("name", "dtype", "words"),
    [
        ("median", "float32", "no fold kernel"),
        ("summ", "float32", "Did you mean 'sum'"),
        ("sum", "float33", "float33"),
        ("logsumexp", "complex64", "not defined for complex64"),
    ],
)
def test_what_has_no_kernel_is_refused(name, dtype, words):
    with pytest.raises(TreefoldError, match=words):
        kernel_listing(OpSpec(name=name), [dtype], "ptx")
