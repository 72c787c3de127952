"""The one task of a pass whose tiles need no merge."""

from treefold_engine.chunking import shape_of, slices_within
from treefold_engine.logical.regions import project
from treefold_engine.planning import Report
from treefold_engine.planning.tiles import tiles_of
from treefold_workers.tasks import storing
from treefold_workers.tasks.assembly import Assembly
from treefold_workers.tasks.evaluating import walk
from treefold_workers.tasks.work import Work


def compute(work: Work) -> Report:
    part = work.part
    dims = part.reading.dims
    pieces = {
        piece: list(part.reading.blocks([[span] for span in piece]))
        for piece in tiles_of(work.task.tile, part.piece)
    }
    piece_of = {box: piece for piece, blocks in pieces.items() for box in blocks}
    assemblies = {}
    for box, evaluator in walk(work, piece_of):
        piece = piece_of[box]
        for node in part.made:
            own = project(dims, box, node)
            whole = project(dims, piece, node)
            block = evaluator.block(node, own)
            if box != piece:
                if node not in assemblies:
                    assemblies[node] = Assembly(shape_of(whole))
                assemblies[node].put(slices_within(own, whole), block)
            if box == pieces[piece][-1]:
                storing.store(work, node, whole, block if box == piece else assemblies.pop(node).block())
    storing.describe_if_first(work)
    return work.report()
