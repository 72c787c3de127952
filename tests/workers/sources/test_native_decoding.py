"""Generated code decodes what the codecs' own libraries do, and no damage makes it leave its memory."""

import ctypes
import mmap

import numcodecs
import numpy as np
import pytest

from treefold_workers.formats.layouts.places import recipe_of
from treefold_workers.formats.native.decoding import decode, scratch_bytes

ROUNDS = 400
PAGE = mmap.PAGESIZE


def fenced(size, at_end):
    """Memory that starts or ends at a page which cannot be touched, so that an overrun ends the process."""
    pages = -(-size // PAGE)
    whole = np.frombuffer(mmap.mmap(-1, (pages + 2) * PAGE), "uint8")
    for fence in whole[:PAGE], whole[-PAGE:]:
        assert not ctypes.CDLL(None).mprotect(ctypes.c_void_p(fence.ctypes.data), ctypes.c_size_t(PAGE), 0)
    inside = whole[PAGE:-PAGE]
    return inside[-size:] if at_end else inside[:size]


def blosc(name, shuffle=1, level=5):
    return ("blosc",), [numcodecs.Blosc(name, level, shuffle, blocksize=2048)]


CHAINS = {
    "blosc lz4": blosc("lz4"),
    "blosc lz4hc, not shuffled": blosc("lz4hc", 0),
    "blosc zstd": blosc("zstd"),
    "blosc zlib": blosc("zlib"),
    "blosc, copied": blosc("lz4", level=0),
    "lz4": (("lz4",), [numcodecs.LZ4()]),
    "zstd": (("zstd",), [numcodecs.Zstd()]),
    "gzip": (("gzip",), [numcodecs.GZip()]),
    "shuffle and zlib": (("shuffle2", "zlib"), [numcodecs.Shuffle(2), numcodecs.Zlib()]),
    "shuffle and blosc": (("shuffle4", "blosc"), [numcodecs.Shuffle(4), numcodecs.Blosc("lz4")]),
}


def sample(dtype, count):
    """Noise in the low bytes, which Blosc stores as they are."""
    return (3000 + 40 * np.random.default_rng(0).standard_normal(count)).astype(dtype)


def encoded(values, codecs):
    for codec in codecs:
        values = codec.encode(values)
    return bytes(values)


def decoded(file, content, names, out, scratch):
    file.seek(3)
    file.write(content)
    return decode(file.fileno(), 3, len(content), recipe_of(names), out, scratch)


@pytest.fixture
def file(tmp_path):
    with open(tmp_path / "chunk", "w+b", buffering=0) as file:
        yield file


@pytest.mark.parametrize("name", CHAINS)
@pytest.mark.parametrize("dtype", ["int16", "float32", "float64"])
@pytest.mark.parametrize("count", [2, 130, 4096, 70_002])
def test_sound_chunks(file, name, dtype, count):
    (names, codecs), values = CHAINS[name], sample(dtype, count)
    out, scratch = fenced(values.nbytes, True), fenced(scratch_bytes(recipe_of(names), values.nbytes), True)
    assert decoded(file, encoded(values, codecs), names, out, scratch)
    assert out.tobytes() == values.tobytes()


@pytest.mark.parametrize("codec", [numcodecs.Blosc("blosclz"), numcodecs.Blosc("lz4", shuffle=2)], ids=str)
def test_other_forms_of_blosc_are_left_to_the_library(file, codec):
    values = sample("float32", 4096)
    assert not decoded(file, codec.encode(values), ("blosc",), fenced(2**14, True), fenced(2**16, True))


def damaged(sound, random):
    content = bytearray(sound)
    for _ in range(random.integers(1, 4)):
        # Headers and offsets come first.
        at = random.integers(min(len(content), random.choice([16, 64, len(content)])))
        if random.random() < 0.5:
            content[at] = random.choice([0, 255, content[at] ^ 1 << random.integers(8), random.integers(256)])
        else:
            word = random.choice([0, 1, 2**31 - 1, 2**31, 2**32 - 1, len(sound), random.integers(len(sound))])
            content[at & -4 : (at & -4) + 4] = int(word).to_bytes(4, "little")
    return content[: random.integers(len(content))] if random.random() < 0.1 else content


@pytest.mark.parametrize("name", CHAINS)
@pytest.mark.parametrize("at_end", [False, True])
def test_damaged_chunks(file, name, at_end):
    (names, codecs), values = CHAINS[name], sample("float32", 40_002 if "blosc" in name else 1000)
    sound, random, refusals = encoded(values, codecs), np.random.default_rng(int(at_end)), 0
    out, room = fenced(values.nbytes, at_end), scratch_bytes(recipe_of(names), values.nbytes)
    scratches = [fenced(size, at_end) for size in (room, room, room // 3, 1)]
    for number in range(ROUNDS):
        content = damaged(sound, random)
        if not decoded(file, content, names, out, scratches[number % 4]):
            refusals += 1
            continue
        # These codecs have no checksum, so some damage only changes values.
        for codec in reversed(codecs):
            content = codec.decode(content)
        assert out.tobytes() == bytes(content)
    assert refusals > ROUNDS / 4
