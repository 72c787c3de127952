import math
import pickle

import numpy as np
import pytest

from tests.support.synthetic import plan_for
from treefold_engine.errors import TreefoldError
from treefold_engine.job import parse_job
from treefold_engine.planning.windows import strip_of
from treefold_engine.settings import GIB, MIB, Limits, PlanSettings
from treefold_workers.storage import Access
from treefold_workers.tasks import prepare

CUBE, SLABS = (1024, 512, 512), (16, 512, 512)
DAYS = np.arange(3650, dtype="int32") % 365


@pytest.mark.parametrize(
    ("job", "tile", "tasks", "depth"),
    [
        ({"op": "sum"}, (1, 1, 1), 9, 2),
        ({"op": "mean", "axis": "time"}, (1, 512, 512), 15, 8),
        ({"op": "mean", "axis": ["lat", "lon"]}, (128, 1, 1), 8, 1),
        ({"op": "mean", "window": {"size": [8, 8, 8], "stride": [8, 8, 8]}}, (16, 64, 64), 8, 1),
        ({"op": "median", "axis": "time"}, (1, 256, 512), 2, 1),
    ],
)
def test_snapshots(job, tile, tasks, depth):
    plan = plan_for(CUBE, SLABS, **job)
    assert (plan.passes[0].tile, plan.tasks, plan.depth) == (tile, tasks, depth)


@pytest.mark.parametrize("seed", range(20))
def test_every_element_is_read_once_by_tiles_that_own_whole_result_chunks(seed):
    random = np.random.default_rng(seed)
    shape = tuple(map(int, random.integers(1, 60, 3)))
    chunks, axes = (
        tuple(int(random.integers(1, n + 1)) for n in shape),
        [k for k in range(3) if random.random() < 0.5],
    )
    plan = plan_for(shape, chunks, op="mean", axis=axes, settings={"leaf_bytes": 4000})
    (part,) = plan.passes
    seen, tasks = np.zeros(shape, int), plan.outline.first_stage.tasks
    for number, task in enumerate(tasks):
        assert (
            all(earlier < number and tasks[earlier].tile == task.tile for earlier in task.inputs)
            and len(task.inputs) <= 8
        )
        for block in part.reading.blocks(part.spans(task.tile, task.reads)) if task.reads else ():
            seen[np.ix_(*block)] += 1
        spans = plan.output_nodes[0].box_of(task.tile)
        assert all(span.start % chunk == 0 for span, chunk in zip(spans, plan.outputs[0].chunks, strict=True))
    assert (seen == 1).all()


@pytest.mark.parametrize(
    "job", [{"op": "sum"}, {"op": ["mean", "std"], "axis": 0}, {"op": "mean", "axis": [1, 2]}]
)
def test_a_petabyte_has_a_bounded_graph(job):
    plan = plan_for((1_000_000, 16_000, 16_000), (1, 1600, 1600), **job)
    assert (
        plan.bytes_read == pytest.approx(1024e12, rel=1e-3)
        and plan.tasks < 70_000
        and plan.task_memory <= GIB
    )
    assert len(pickle.dumps(plan)) < 10_000


MAPS, SERIES, DECADE = (1, 721, 1440), (3652, 16, 16), (3652, 721, 1440)


@pytest.mark.parametrize("chunks", [MAPS, SERIES, (100, 100, 100)])
@pytest.mark.parametrize(
    "job",
    [
        *({"op": "mean", "window": {"size": {"time": n}, "padding": "trailing"}} for n in (90, 365, 720)),
        {"op": "mean", "window": {"size": [37, 9, 9], "padding": "same"}},
        {"op": ["mean", "median"], "axis": "time"},
        {"op": "median", "axis": ["lat", "lon"]},
        {"op": "sum", "scan": "time"},
    ],
    ids=str,
)
def test_no_layout_is_a_cliff(job, chunks):
    plan = plan_for(DECADE, chunks, **job)
    assert plan.bytes_read <= 4 * 4 * math.prod(DECADE) and plan.task_memory <= GIB and plan.parallelism > 1


def test_a_file_without_chunks_is_read_in_long_ranges(tmp_path):
    np.lib.format.open_memmap(tmp_path / "x.npy", "w+", "float32", CUBE)  # All holes.
    job = parse_job({"source": "x.npy", "op": "mean", "window": {"size": [31, 1, 1]}})
    (part,) = prepare(job, Access((str(tmp_path),)), PlanSettings()).plan.passes
    assert 4 * math.prod(part.reading.block[1:]) >= MIB // 8


def test_moderate_jobs_use_the_machine():
    statistics = {"op": ["mean", "std", "min", "max"], "axis": "time"}
    assert plan_for((365, 721, 1440), MAPS, **statistics).parallelism >= 16
    assert plan_for((256, 512, 512), SLABS, **statistics).parallelism >= 8


def test_a_state_that_dwarfs_the_data_is_cut_by_group():
    plan = plan_for(
        (3650, 721, 1440),
        (1, 721, 1440),
        codes=DAYS,
        op=["mean", "std", "max"],
        settings={"task_memory": 256 * MIB},
    )
    assert plan.task_memory <= 256 * MIB and plan.bytes_read == 3650 * 721 * 1440 * 4
    (part,), task = plan.passes, plan.outline.first_stage.tasks[0]
    blocks = part.reading.blocks(part.spans(task.tile, task.reads))
    assert sum(len(block[0]) for block in blocks) == 10 * len(task.tile[0])


def test_a_tile_is_cut_inside_a_chunk_when_nothing_else_fits():
    plan = plan_for(
        (4, 4000, 4000), (1, 4000, 4000), op=["mean", "var"], axis=0, settings={"task_memory": 400 * MIB}
    )
    assert plan.task_memory <= 400 * MIB and math.prod(plan.passes[-1].tile) < 4000 * 4000


def test_a_rolling_window_needs_no_more_memory_than_its_halo():
    short, long = (
        plan_for(
            (3650, 512, 512), (3650, 64, 64), op="std", window={"size": {"time": n}, "padding": "trailing"}
        )
        for n in (15, 365)
    )
    assert long.task_memory < 1.2 * short.task_memory


def test_strips_fill_their_scratch_space_within_narrow_patches():
    plan = plan_for(CUBE, (1024, 64, 64), op="std", window={"size": {"time": 15}})
    assert math.prod(strip_of(plan.reductions[0], plan.passes[0].reading.block, "cpu")) > 20_000


def test_a_wide_window_on_a_small_image_fits():
    assert plan_for((1500, 1500), op=["mean", "std"], window={"size": [1001, 1001], "padding": "same"}).tasks


def test_an_empty_result_is_planned_at_once():
    assert plan_for((0, 3), (1, 3), op="sum", window={"size": {}, "padding": {"1": [0, 10**12]}}).tasks == 1


@pytest.mark.parametrize(
    ("job", "code", "words"),
    [
        ({"op": "sum", "axis": 3}, "invalid_request", "Axis 3 is out of range for a source of rank 3"),
        ({"op": "sum", "axis": ["lon", -1]}, "invalid_request", "Axis -1 repeats axis 2"),
        ({"op": "sum", "axis": "tme"}, "invalid_request", "Did you mean 'time'"),
        ({"op": "sum", "dim": 0}, "invalid_request", "Use 'axis'"),
        ({"op": "sum", "min_periods": 1}, "invalid_request", "Use 'min_count'"),
        (
            {"op": "sum", "axis": True},
            "invalid_request",
            "axis must be a whole number or text or a list, not True",
        ),
        ({"op": "nanmean"}, "invalid_request", "'mean' with 'skipna': true"),
        ({"op": "maen"}, "invalid_request", "Did you mean 'mean'"),
        ({"op": ["sum", "SUM"]}, "invalid_request", "Two outputs are named 'sum'"),
        ({"op": {"name": "sum", "as": "../x"}}, "invalid_request", "cannot be named"),
        ({"op": {"name": "sum", "as": "lat"}, "axis": 0}, "invalid_request", "both named 'lat'"),
        ({"op": {"name": "max", "ddof": 1}}, "invalid_request", "cannot honour 'ddof'"),
        ({"op": {"name": "mean", "dtype": "int32"}}, "invalid_request", "cannot be given as int32"),
        ({"op": {"name": "sum", "dtype": "flaot32"}}, "invalid_request", "Did you mean 'float32'"),
        ({"op": "quantile"}, "invalid_request", "needs 'q'"),
        (
            {"op": {"name": "quantile", "q": 90}},
            "invalid_request",
            "op.q must be at most 1",
        ),
        ({"op": "cov"}, "invalid_request", "a list of 2 sources"),
        ({"op": "sum", "dtypes": ["M8[s]"]}, "invalid_request", "not defined for datetime64[s]"),
        (
            {"op": "sum", "window": {"size": [2]}},
            "invalid_request",
            "window.size has 1 entries, but the selection has rank 3",
        ),
        (
            {"op": "sum", "window": {"size": {"lat": 2}, "stride": {"lat": 0}}},
            "invalid_request",
            "window.stride is 0 along 'lat'",
        ),
        ({"op": "sum", "window": {"size": {}, "window_strides": [1]}}, "invalid_request", "Use 'stride'"),
        (
            {"op": "sum", "window": {"size": {}, "base_dilation": {"0": 2}, "padding": "SAME"}},
            "invalid_request",
            "base_dilation",
        ),
        ({"op": "sum", "window": {"size": {}}, "axis": 0}, "invalid_request", "'window' or 'axis'"),
        ({"op": "median", "scan": "time"}, "invalid_request", "cannot honour 'scan'"),
        (
            {"op": "sum", "codes": np.zeros(1024, "int32"), "axis": 1},
            "invalid_request",
            "'time' must be among the reduced",
        ),
        (
            {"op": "sum", "window": {"size": {}, "padding": {"0": [0, 10**9]}}},
            "too_large",
            "max_result_bytes",
        ),
        ({"op": "sum", "window": {"size": [2**62] * 3, "padding": "same"}}, "too_large", "2**62"),
        ({"op": "sum", "settings": {"task_memory": MIB}}, "too_large", "raise the setting task_memory"),
        (
            {"op": "sum", "axis": 0, "refreshable": True, "settings": {"limits": Limits(max_tasks=4)}},
            "too_large",
            "the limit is 4",
        ),
    ],
)
def test_refusals_name_the_cause(job, code, words):
    with pytest.raises(TreefoldError) as refusal:
        plan_for(CUBE, SLABS, **job)
    assert refusal.value.code == code and words in refusal.value.detail


@pytest.mark.parametrize(
    ("dtype", "ops", "results"),
    [
        ("bool", "sum prod mean min any count argmax", "int64 int64 float64 bool bool int64 int64"),
        (
            "uint8",
            "sum prod var norm logsumexp median max",
            "uint64 uint64 float64 float64 float64 float64 uint8",
        ),
        ("float16", "median sum mean std norm", "float16 float16 float16 float16 float16"),
        ("complex64", "sum mean var std norm", "complex64 complex64 float32 float32 float32"),
    ],
)
def test_outputs_come_in_the_order_of_the_ops_with_their_dtypes(dtype, ops, results):
    outputs = plan_for((4, 4), dtypes=[dtype], op=ops.split(), axis=0, keepdims=True).outputs
    assert [(o.name, o.dtype.name) for o in outputs] == list(zip(ops.split(), results.split(), strict=True))
    assert {(o.shape, o.dims) for o in outputs} == {((1, 4), ("time", "lat"))}
