"""Decoding one chunk of an open file. Every size that comes from the file is checked before it is used."""

from __future__ import annotations

from functools import cache

import numpy as np

from treefold_engine.dtypes import I64, Array
from treefold_engine.settings import MIB
from treefold_workers.compute.compiler.routine import Routine, Word
from treefold_workers.compute.compiler.targets import KERNEL, linked
from treefold_workers.compute.devices.view import address_of
from treefold_workers.formats.layouts.places import COMPRESSORS, WIDTHS, Recipe
from treefold_workers.formats.native.libraries import address_in

_FUNCTIONS = (
    ("numcodecs.blosc", "LZ4_decompress_safe"),
    ("numcodecs.blosc", "ZSTD_decompress"),
    ("deflate._deflate", "libdeflate_alloc_decompressor"),
    ("deflate._deflate", "libdeflate_free_decompressor"),
    ("deflate._deflate", "libdeflate_zlib_decompress"),
    ("deflate._deflate", "libdeflate_gzip_decompress"),
)
_BLOSC, _LZ4, _ZSTD, _ZLIB, _GZIP = (
    COMPRESSORS.index(name) for name in ("blosc", "lz4", "zstd", "zlib", "gzip")
)
_MOST_BYTES = 2**31 - 1
"""LZ4 counts in an `int`."""
_LARGEST_BLOSC_BLOCK = 4 * MIB
_VECTOR = 32


@cache
def functions() -> Array:
    return np.array([address_in(*each) for each in _FUNCTIONS], I64)


def scratch_bytes(recipe: Recipe, size: int) -> int:
    """Enough for any chunk that a sensible writer makes."""
    encoded = 2 * min(size, _LARGEST_BLOSC_BLOCK) if recipe.compressor == _BLOSC else size
    return size * bool(recipe.width) + (encoded + size // 32 + 4096) * bool(recipe.compressor)


def decode(descriptor: int, start: int, length: int, recipe: Recipe, out: Array, scratch: Array) -> bool:
    """Whether `out` has been filled."""
    memory = address_of(out), len(out), address_of(scratch), len(scratch)
    library = functions()
    return bool(decoder().call(descriptor, start, length, *memory, *recipe, address_of(library)))


@linked
def decoder() -> Routine:
    f = Routine(KERNEL, 10)
    file, start, length, out, size, scratch, room, compressor, width, library = f.arguments
    read, expand, blosc, unshuffle = _read(), _expand(), _blosc(), _unshuffle()
    f.require(size <= _MOST_BYTES, length <= _MOST_BYTES)
    plain, taken = f.choose(width, scratch, out), f.choose(width, size, 0)
    f.require(taken <= room)
    scratch, room = scratch + taken, room - taken
    with f.provided(compressor == 0):
        f.require(length == size)
        f.require(f.invoke(read, file, start, length, plain))
    with f.provided(compressor == _BLOSC):
        f.require(f.invoke(blosc, file, start, length, plain, size, scratch, room, library))
    with f.provided((compressor != 0) & (compressor != _BLOSC)):
        f.require(length <= room)
        f.require(f.invoke(read, file, start, length, scratch))
        sized = f.choose(compressor == _LZ4, 4, 0)  # numcodecs puts the size before an LZ4 block.
        f.require(length >= sized)
        with f.provided(sized):
            f.require(scratch.load(4) == size)
        f.require(f.invoke(expand, compressor, scratch + sized, length - sized, plain, size, library))
    with f.provided(width):
        planes = f.local(8 * max(WIDTHS))
        f.require(width <= max(WIDTHS))
        with f.each(0, width) as byte:
            (planes + byte * 8).store(plain + size // width * byte)
        f.require(f.invoke(unshuffle, planes, width, out, size))
    return f


def _read() -> Routine:
    f = Routine("read_range", 4)
    file, start, length, out = f.arguments
    f.require(f.invoke("pread", file, out, length, start) == length)
    return f


def _expand() -> Routine:
    """It must fill `out` exactly."""
    f = Routine("expand", 6)
    compressor, data, length, out, size, library = f.arguments
    lz4, zstd, allocate, free, zlib, gzip = library.loads(len(_FUNCTIONS))
    with f.provided((compressor == _LZ4) & (lz4 != 0)):
        f.give(f.as_int(f.invoke(lz4, data, out, length, size)) == size)
    with f.provided((compressor == _ZSTD) & (zstd != 0)):
        f.give(f.invoke(zstd, out, size, data, length) == size)
    inflate = f.choose(compressor == _ZLIB, zlib, f.choose(compressor == _GZIP, gzip, 0))
    f.require(inflate, allocate, free)
    inflater = f.invoke(allocate)
    f.require(inflater)
    status = f.as_int(f.invoke(inflate, inflater, data, length, out, size, 0))
    f.invoke(free, inflater)
    f.give(status == 0)
    return f


def _blosc() -> Routine:
    """Blosc 1: a header, the start of each block, and the blocks. One block is in the cache at a time."""
    f = Routine("blosc", 8)
    file, start, length, out, size, scratch, room, library = f.arguments
    read, header = _read(), f.local(16)
    f.require(length >= 16)
    f.require(f.invoke(read, file, start, 16, header))
    version, inner_version, flags, width = ((header + at).load(1) for at in range(4))
    declared, block, stored = ((header + at).load(4) for at in (4, 8, 12))
    is_bit_shuffled_or_newer, is_copied = flags & 0b1100, flags & 0b10
    f.require(version == 2, declared == size, stored <= length, is_bit_shuffled_or_newer == 0, width, block)
    f.require(block <= size)
    with f.provided(is_copied):
        f.require(stored == size + 16)
        f.give(f.invoke(read, file, start + 16, size, out))

    inner = flags // 32
    compressor = f.choose(inner == 1, _LZ4, f.choose(inner == 3, _ZLIB, f.choose(inner == 4, _ZSTD, 0)))
    blocks, longest = (size + block - 1) // block, block + 4 * max(WIDTHS)
    f.require(compressor, inner_version == 1, blocks * 4 + 16 <= stored, blocks * 4 + longest + block <= room)
    planes, encoded, starts = scratch, scratch + block, scratch + block + longest
    f.require(f.invoke(read, file, start + 16, blocks * 4, starts))
    shuffled_by = f.choose(flags & 1 & (width != 1), width, 0)
    is_split = ((flags & 0b10000) == 0) & (width <= 16) & (block // width >= 128)
    decode_block = _blosc_block()
    with f.each(0, blocks) as number:
        first = (starts + number * 4).load(4)
        f.require(first <= stored)
        # Threads write their blocks in any order, so the next start is only a bound if it lies ahead.
        following = (starts + f.least(number + 1, blocks - 1) * 4).load(4)
        end = f.choose(following <= first, stored, f.least(following, stored))
        taken = f.least(end - first, longest)
        f.require(f.invoke(read, file, start + first, taken, encoded))
        here = f.least(size - number * block, block)
        streams = f.choose(is_split & (here == block), width, 1)
        place = out + number * block, here
        f.require(
            f.invoke(decode_block, compressor, encoded, taken, streams, shuffled_by, planes, *place, library)
        )
    return f


def _blosc_block() -> Routine:
    """Streams, each after its length. One that did not shrink is stored as it is, and used where it lies."""
    f = Routine("blosc_block", 9)
    compressor, data, length, streams, width, scratch, out, size, library = f.arguments
    f.require(streams <= max(WIDTHS), width <= max(WIDTHS), size // streams * streams == size)
    expand, position, planes = _expand(), f.local(), f.local(8 * max(WIDTHS))
    each = size // streams
    position.store(0)
    with f.each(0, streams) as number:
        at = position.load() + 4
        f.require(at <= length)
        stored = (data + at - 4).load(4)
        f.require(stored <= length - at)
        position.store(at + stored)
        target = f.choose(width, scratch, out) + number * each
        with f.provided(stored != each):
            f.require(f.invoke(expand, compressor, data + at, stored, target, each, library))
        with f.provided((stored == each) & (width == 0)):
            f.invoke("memcpy", target, data + at, each)
        (planes + number * 8).store(f.choose(stored == each, data + at, target))
    with f.provided(width):
        with f.provided(streams == 1), f.each(1, width) as byte:
            (planes + byte * 8).store(planes.load() + size // width * byte)
        f.require(f.invoke(_unshuffle(), planes, width, out, size))
    return f


def _unshuffle() -> Routine:
    """`planes` has the address of all the first bytes, that of all the second bytes, and so on."""
    f = Routine("unshuffle", 4)
    planes, width, out, size = f.arguments
    for known in WIDTHS:
        with f.provided(width == known):
            count, sources = size // known, planes.loads(known)
            f.require(count * known == size)
            whole = count & -_VECTOR
            for first, stop, step in ((0, whole, _VECTOR), (whole, count, 1)):
                with f.each(first, stop, step) as at:
                    _interleave(f, [source + at for source in sources], out + at * known, step)
            f.give(1)
    f.give(0)
    return f


def _interleave(f: Routine, sources: list[Word], out: Word, count: int) -> None:
    """In pairs, into ever wider lanes, since processors have an instruction for that."""
    bits = 8
    vectors = [f.let(f"load <{count} x i8>, ptr {source.pointer}, align 1") for source in sources]
    picks = ", ".join(f"i32 {lane + side * count}" for lane in range(count) for side in (0, 1))
    while len(vectors) > 1:
        half, both = f"<{count} x i{bits}>", f"<{2 * count} x i{bits}>"
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        mixed = [
            f.let(f"shufflevector {half} {a}, {half} {b}, <{2 * count} x i32> <{picks}>") for a, b in pairs
        ]
        bits *= 2
        vectors = [f.let(f"bitcast {both} {each} to <{count} x i{bits}>") for each in mixed]
    f.do(f"store <{count} x i{bits}> {vectors[0]}, ptr {out.pointer}, align 1")
