"""Planning a plain job from its sources' metadata alone, as when sizing a cluster."""

from dataclasses import replace

from treefold_engine.chunking import AxisChunks
from treefold_engine.dtypes import I32
from treefold_engine.inputs import ArrayInfo, Grouping, Inputs
from treefold_engine.job.model import JobRequest
from treefold_engine.logical.elements import Elements
from treefold_engine.logical.lowering import lower
from treefold_engine.logical.nodes import Dims, Node, Read, Shape, table
from treefold_engine.logical.products import distinct
from treefold_engine.logical.reductions import Key
from treefold_engine.logical.step_input import Grouped, StepInput, plain_skipna
from treefold_engine.planning.plan import Plan
from treefold_engine.planning.planner import plan_products
from treefold_engine.settings import PlanSettings


def make_plan(job: JobRequest, inputs: Inputs, settings: PlanSettings) -> Plan:
    """Sources are numbered as in `inputs.arrays`, and the groups' labels come last."""
    dims, shape = distinct(inputs.dimensions.remaining), inputs.shape
    reads = iter([_read(number, info, dims, shape) for number, info in enumerate(inputs.arrays)])
    operands = tuple(next(reads) for _ in inputs.operands)
    weights, mask = (next(reads) if info else None for info in (inputs.weights, inputs.where))
    elements = Elements(dims, shape, operands, weights, mask, plain_skipna(job, inputs.operands))
    groups = () if inputs.grouping is None else (_grouped(inputs.grouping, len(inputs.arrays), dims, shape),)
    subject = StepInput(job.ops[0].name, inputs.dimensions, elements, groups)
    return plan_products(lower(job, subject), settings, job.device)


def _read(number: int, info: ArrayInfo, dims: Dims, shape: Shape) -> Read:
    axes = [axis for axis, length in enumerate(shape) if info.shape[axis] == length]
    own = replace(
        info, shape=tuple(shape[axis] for axis in axes), chunks=tuple(info.chunks[axis] for axis in axes)
    )
    return Read.of(number, own, tuple(dims[axis] for axis in axes), f"source {number}")


def _grouped(grouping: Grouping, number: int, dims: Dims, shape: Shape) -> Grouped:
    own = tuple(dims[axis] for axis in grouping.axes)
    lengths = tuple(shape[axis] for axis in grouping.axes)
    chunks = tuple(map(AxisChunks.regular, lengths, lengths))
    codes: Node = Read.of(number, ArrayInfo(lengths, I32, chunks, I32.itemsize, 0), own, grouping.name)
    if grouping.codes is not None:
        codes = table(own, grouping.codes.astype(I32))
    return Grouped(grouping.name, Key(codes, grouping.count), own)
