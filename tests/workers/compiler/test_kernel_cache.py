"""Kernels are compiled once: on disk between processes, and whatever a formula's constants are."""

import numpy as np
import pytest

from tests.support.direct import run
from treefold_workers.compute.compiler import targets
from treefold_workers.disk_cache import DiskCache

CACHE = DiskCache("kernel", most_bytes=1000, bytes_between_counts=1)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TREEFOLD_KERNEL_CACHE", str(tmp_path / "kernels"))
    CACHE.put("recipe", b"first")
    return tmp_path / "kernels"


def test_code_is_kept_by_its_recipe(folder):
    assert (CACHE.get("recipe"), CACHE.get("another")) == (b"first", None)
    assert {path.stat().st_mode & 0o077 for path in (folder, *folder.iterdir())} == {0}


@pytest.mark.parametrize("fault", ["cut short", "changed", "open file", "open folder", "off"])
def test_code_that_cannot_be_trusted_is_not_used(folder, monkeypatch, fault):
    (file,) = folder.iterdir()
    {
        "cut short": lambda: file.write_bytes(file.read_bytes()[:-1]),
        "changed": lambda: file.write_bytes(file.read_bytes().replace(b"first", b"burst")),
        "open file": lambda: file.chmod(0o620),
        "open folder": lambda: folder.chmod(0o777),
        "off": lambda: monkeypatch.setenv("TREEFOLD_KERNEL_CACHE", "off"),
    }[fault]()
    assert CACHE.get("recipe") is None


def test_the_folder_does_not_grow_for_ever(folder):
    for number in range(100):
        CACHE.put(str(number), bytes(20))
    assert 0 < sum(path.stat().st_size for path in folder.iterdir()) <= 1000


@pytest.mark.parametrize("dtype", ["float32", "float16", "int16"])
def test_masks_that_differ_in_a_threshold_share_their_kernels(tmp_path, dtype):
    values = np.arange(-20, 40).astype(dtype)
    np.save(tmp_path / "a.npy", values)
    compiled = []
    for threshold in (3, 7, 30):
        job = {"inputs": {"x": "a.npy"}, "of": "x", "where": f"x > {threshold}", "op": "sum"}
        assert run(job, tmp_path).only == values[values > threshold].sum()
        compiled.append(targets.cpu_kernel.cache_info().misses)
    assert len(set(compiled)) == 1
