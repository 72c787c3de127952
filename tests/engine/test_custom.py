"""Custom reducers' text: its types, its errors and its laws."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.synthetic import plan_for
from treefold_engine.errors import TreefoldError

SUM = {"name": "total", "init": "s = 0", "merge": "s = a.s + b.s"}


def outputs(dtypes=("float32",), **parts):
    return {o.name: o.dtype.name for o in plan_for((4,), dtypes=dtypes, op=SUM | parts).outputs}


@pytest.mark.parametrize(
    ("dtype", "finish", "result"),
    [
        ("float32", "s * 2.5", "float32"),
        ("float32", "s / n", "float64"),
        ("bfloat16", "s * 0.5 + 1", "bfloat16"),
        ("int8", "s + 1", "int8"),
        ("int8", "s / 2", "float64"),
        ("int8", "sqrt(s)", "float64"),
        ("int8", "sqrt(float32(s))", "float32"),
        ("uint8", "s < 300", "bool"),
        ("uint64", "s + n", "float64"),
        ("complex64", "abs(s) ** 2", "float32"),
        ("complex64", "s * 0.1j", "complex64"),
        ("float64", "s * (1j / 3)", "complex128"),
        ("int8", "s or 7", "int8"),
        ("uint64", "s & (2**64 - 1)", "uint64"),
        ("int8", "s ** 2.0", "float64"),
        ("float32", "s * (1 / 3) + 2 ** 60", "float32"),
        ("float32", "1 if s > 0 else 0", "int64"),
        ("float32", "_t = s * s; int16(_t)", "int16"),
    ],
)
def test_types_promote_as_in_numpy(dtype, finish, result):
    assert outputs([np.dtype(dtype)], finish=finish) == {"total": result}


def test_a_bare_literal_takes_the_type_that_merge_gives_it():
    found = outputs(
        init="k = 0; h = 0; s = 0; c = 0",
        lift="k = 1; h = 0.5; s = x; c = 0",
        merge="k = a.k + b.k; h = a.h + b.h; s = a.s + b.s; c = a.c + b.c + a.s * b.s",
    )
    assert found == {"k": "int64", "h": "float64", "s": "float32", "c": "float32"}


def test_a_choice_between_two_untyped_fields_has_no_type_either():
    merge = "p = maximum(a.p, b.p); q = maximum(minimum(a.p, b.p), maximum(a.q, b.q))"
    found = outputs(["int8"], init="p = lowest; q = lowest", lift="p = x; q = lowest", merge=merge)
    assert found == {"p": "int8", "q": "int8"}


def test_rounding_at_a_threshold_breaks_no_law():
    merge = "k = a.k + b.k; m = a.m + (b.m - a.m) * b.k / k"
    assert outputs(init="k = 0; m = 0", lift="k = 1; m = x", merge=merge, finish="floor(m)")


def test_outputs_are_named_by_finish():
    assert outputs() == {"s": "float32"}
    assert list(outputs(finish="\n    _half = s / 2\r\n    one = _half\n    two = n\n")) == ["one", "two"]
    assert list(outputs(finish="s", **{"as": "mine"})) == ["mine"]


@pytest.mark.parametrize(
    ("parts", "words"),
    [
        ({"merge": "s = a.s +"}, "op.merge, column 10: invalid syntax"),
        ({"merge": "t = 1\ns = a.s + b.z"}, "op.merge, line 2, column 11: unknown name 'b.z'"),
        ({"merge": "s = a.s & b.s"}, "column 5: bitwise_and is not defined for float32 and float32"),
        ({"merge": "t = a.s"}, "the field 's' is never assigned"),
        ({"merge": "s = max(a.s, b.s)"}, "Use maximum"),
        ({"merge": "s = __import__('os').system('true')"}, "only numbers, names, operators"),
        ({"merge": "s = a.s.__class__"}, "only numbers, names, operators"),
        ({"merge": "import os"}, "expected an assignment"),
        ({"merge": "s = " + "-" * 7000 + "a.s"}, "deeper than 64"),
        ({"merge": "s = a.s" + "+1" * 3000}, "deeper than 64"),
        ({"merge": "s = a.s" + " " * 9000}, "the limit is 8000"),
        ({"merge": "s = a.s;" + "s = exp(s);" * 300}, "the limit is 2000"),
        ({"init": "n = 0"}, "'n' is reserved"),
        ({"init": "; ".join(f"f{k} = 0" for k in range(33))}, "a state has 1 to 32"),
        ({"init": "s = 0; t = 0"}, "2 fields and 1 operands"),
        ({"init": None}, "needs 'init'"),
        ({"lift": "s = x1"}, "unknown name 'x1'"),
        ({"lift": "s = int8(x)", "merge": "s = (a.s + b.s) / 1"}, "Cast it with int8(...)"),
        ({"lift": "s = uint8(x) + 300"}, "300 does not fit uint8"),
        ({"finish": "_t = s"}, "no output"),
        ({"finish": "p = s; q = n", "as": "z"}, "'as' cannot name 2 outputs"),
        ({"dtype": "float64"}, "cannot honour 'dtype'"),
        ({"lift": "s = x * 1e-12", "merge": "s = (a.s + b.s) / 2"}, "law of identity"),
        ({"init": "s = 1"}, "law of identity"),
        ({"merge": "s = b.s if a.s == 0 else a.s"}, "law of commutativity"),
        ({"merge": "s = (a.s + b.s) / (2 if a.s != 0 and b.s != 0 else 1)"}, "law of associativity"),
        (
            {"init": "s = lowest", "lift": "s = x", "merge": "s = maximum(a.s, b.s) + (a.s == b.s)"},
            "Counterexample: with p = lift(x=",
        ),
    ],
)
def test_refusals_point_at_the_place(parts, words):
    with pytest.raises(TreefoldError) as refusal:
        outputs(**parts)
    assert refusal.value.code == "invalid_request" and words in refusal.value.detail


def test_an_argmax_that_ignores_ties_is_refused_unless_unchecked():
    careless = {
        "init": "v = lowest; i = 0",
        "lift": "v = x; i = index",
        "merge": "v = maximum(a.v, b.v); i = a.i if a.v > b.v else b.i",
    }
    with pytest.raises(TreefoldError, match="commutativity") as refusal:
        outputs(**careless)
    assert "check" not in refusal.value.detail  # Unchecked, its answers are wrong even in one chunk.
    assert outputs(**careless, check=False) == {"v": "float32", "i": "int64"}


ATOMS = [
    "x",
    "s",
    "n",
    "a.s",
    "b.s",
    "0",
    "-1",
    "2",
    "300",
    "0.0",
    "1e308",
    "1e999j",
    "2**63",
    "True",
    "inf",
    "nan",
    "lowest",
    "None",
]
OPERATORS = [
    "+",
    "-",
    "*",
    "/",
    "//",
    "%",
    "**",
    "<<",
    ">>",
    "&",
    "^",
    "<",
    "==",
    " and ",
    " is ",
    "@",
    ",",
    ";",
    "=",
]
CALLS = [
    "-",
    "~",
    "not ",
    "abs",
    "sqrt",
    "floor",
    "isnan",
    "imag",
    "uint8",
    "bool",
    "bfloat16",
    "complex64",
    "minimum",
    "fma",
    "where",
]
TEXTS = st.recursive(
    st.sampled_from(ATOMS) | st.text(max_size=2),
    lambda inner: (
        st.builds("({}{}{})".format, inner, st.sampled_from(OPERATORS), inner)
        | st.builds(
            lambda name, args: f"{name}({', '.join(args)})",
            st.sampled_from(CALLS),
            st.lists(inner, min_size=1, max_size=3),
        )
        | st.builds("({} if {} else {})".format, inner, inner, inner)
    ),
    max_leaves=5,
)


@pytest.mark.filterwarnings("ignore::SyntaxWarning", "ignore::DeprecationWarning")
@settings(derandomize=True, deadline=None, max_examples=400)
@given(
    TEXTS,
    st.sampled_from(["init", "lift", "merge", "finish"]),
    st.sampled_from(["bool", "uint8", "int64", "bfloat16", "complex64"]),
)
def test_any_text_is_accepted_or_refused_in_words(text, part, dtype):
    try:
        assert outputs([np.dtype(dtype)], **{part: f"s = {text}"})
    except TreefoldError as refusal:
        assert refusal.code == "invalid_request"
