"""Passing over blocks that no file lies in, so that a fold costs what its files do and not their union."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache

from treefold_engine.arrays.gathered import Gathered
from treefold_engine.arrays.source import Source
from treefold_engine.arrays.views import Arranged, Selected
from treefold_engine.chunking import Box
from treefold_engine.expr.nodes import Expr, walk
from treefold_engine.logical.maps import opaque, scalar
from treefold_engine.logical.nodes import Map, Node, Take
from treefold_engine.logical.reductions import Ranks, Reduce
from treefold_engine.logical.regions import hull, project, taken_from
from treefold_workers.sources.joined import Joined
from treefold_workers.sources.placed import Placed
from treefold_workers.tasks.storing import source_of
from treefold_workers.tasks.work import Work

_KEEP_NAN = {"cast", "add", "subtract", "multiply", "divide", "negative", "absolute", "sqrt", "log", "exp"}


def without_blanks(work: Work, members: Sequence[Reduce], blocks: Iterable[Box]) -> Iterator[Box]:
    """The blocks, but for those in which every element is sure to be left out."""
    reading = work.part.reading
    may_skip = any(each.info.has_blanks for each in reading.stored.values()) and all(
        each.elements.skipna and not isinstance(each.method, Ranks) and not each.reducer.ordered
        for each in members
    )
    if not may_skip:
        return iter(blocks)
    is_gap = cache(_is_gap)

    def is_blank(node: Node, box: Box) -> bool:
        if node in reading.stored:
            return _lies_in_no_file(source_of(work, reading.stored[node]), box)
        if isinstance(node, Take):
            need = hull(taken_from(node, box))
            return all(need) and is_blank(node.base, need)
        if isinstance(node, Map):
            terms = (term for term in node.terms if is_blank(term, project(node.dims, box, term)))
            return is_gap(node, frozenset(terms))
        return False

    def is_left_out(box: Box) -> bool:
        return all(
            any(is_blank(node, project(reading.dims, box, node)) for node in each.elements.operands)
            for each in members
        )

    is_row_left_out = cache(lambda row: is_left_out((*row, range(reading.shape[-1]))))
    # Most of a sparse union goes a whole row of blocks at a time.
    return (box for box in blocks if not (box and (is_row_left_out(box[:-1]) or is_left_out(box))))


def _lies_in_no_file(source: Source, box: Box) -> bool:
    if not source.info.has_blanks:
        return False
    if isinstance(source, Placed):
        return not source.shares(box)
    if isinstance(source, Joined):
        axis = source.axis
        spans = source.info.chunks[axis].by_file(range(box[axis][0], box[axis][-1] + 1))
        return all(_lies_in_no_file(*source.in_part((*box[:axis], span, *box[axis + 1 :]))) for span in spans)
    if isinstance(source, Selected):
        return _lies_in_no_file(source.source, source.in_source(box)[0])
    return isinstance(source, Arranged | Gathered) and _lies_in_no_file(source.source, source.in_source(box))


def _is_gap(node: Map, blank: frozenset[Node]) -> bool:
    """Whether it is missing wherever these terms are, whatever the others hold. A blank float is NaN."""
    nan = {opaque(term).value for term in blank if term.dtype.kind == "f"}
    true: set[Expr] = {opaque(term).missing for term in blank if term.dtype.kind in "biu"}
    gap = scalar(node).gap
    for each in walk([gap]):
        has_a_nan = not nan.isdisjoint(each.args)
        if each.op == "where":
            condition, yes, no = each.args
            is_nan, is_true = (yes in known and (condition in true or no in known) for known in (nan, true))
        else:
            is_nan = has_a_nan and each.op in _KEEP_NAN and each.dtype.kind == "f"
            is_true = (
                (each.op == "not_equal" and has_a_nan)
                or (each.op == "bitwise_or" and not true.isdisjoint(each.args))
                or (each.op == "bitwise_and" and true.issuperset(each.args))
            )
        nan |= {each} if is_nan else set()
        true |= {each} if is_true else set()
    return gap in true
