"""The cost of reading and decoding alone: every core, reused buffers, and no arithmetic."""

import os
from concurrent.futures import ThreadPoolExecutor

import deflate
import h5py
import numcodecs
import numpy as np

from benchmarks.measure import CORES

numcodecs.blosc.use_threads = False
PIECE = 2**20


def _aligned(size):
    """The kernel copies three times as slowly to where NumPy would put it, 16 bytes into a page."""
    memory = np.empty(size + 4096, "uint8")
    return memory[-memory.ctypes.data % 4096 :][:size]


def _on_every_core(pieces, read_share, threads=CORES):
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(read_share, [pieces[k::threads] for k in range(threads)]))


def plain_files(paths):
    def read_share(share):
        buffer = _aligned(PIECE)
        for path, start, stop in share:
            with open(path, "rb", buffering=0) as file:
                for offset in range(start, stop, PIECE):
                    os.preadv(file.fileno(), [buffer], offset)

    pieces = [
        (path, at, min(size, at + 16 * PIECE))
        for path in paths
        for size in [path.stat().st_size]
        for at in range(0, size, 16 * PIECE)
    ]
    return lambda: _on_every_core(pieces, read_share)


def zarr_chunks(store, codec, chunks, threads=CORES, names="t"):
    paths = sorted(path for name in names for path in (store / name / "c").rglob("*") if path.is_file())
    if codec == "raw":
        return plain_files(paths)
    decode, size = (
        {"zstd": numcodecs.Zstd(), "lz4": numcodecs.Blosc()}[codec].decode,
        4 * int(np.prod(chunks)),
    )

    def read_share(share):
        encoded, decoded = _aligned(2 * size), _aligned(size)
        for path in share:
            with open(path, "rb", buffering=0) as file:
                decode(encoded[: file.readinto(encoded)], decoded)

    return lambda: _on_every_core(paths, read_share, threads)


def netcdf_chunks(path):
    with h5py.File(path) as file:
        chunks, size = [], 4 * int(np.prod(file["t"].chunks))
        file["t"].id.chunk_iter(chunks.append)

    def read_share(share):
        decoded, unshuffle = _aligned(size), numcodecs.Shuffle(4).decode
        with open(path, "rb", buffering=0) as file:
            for chunk in share:
                unshuffle(
                    deflate.zlib_decompress(os.pread(file.fileno(), chunk.size, chunk.byte_offset), size),
                    decoded,
                )

    return lambda: _on_every_core(chunks, read_share)
