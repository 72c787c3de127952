"""The benchmark runs and checks its answers. Its rates mean nothing against the stand-in."""

import numpy as np

from benchmarks import gpu as benchmark

SMALL = ["--mib", "8", "--runs", "1", "--threads", "2"]


def test_it_reports_both_targets(gpu, capsys):
    assert benchmark.main(SMALL) == 0
    rows = {line.split("|")[1].strip(): line for line in capsys.readouterr().out.splitlines() if "|" in line}
    assert "| exact |" in rows["Treefold, resident"] and "of device copy; 70%" in rows["Treefold, resident"]
    assert (
        "| exact |" in rows["Treefold, streaming"] and "of host to device; 80%" in rows["Treefold, streaming"]
    )


def test_a_wrong_answer_fails_it(gpu, capsys, monkeypatch):
    monkeypatch.setattr(benchmark, "sample", lambda count: (np.ones(100, "float32"), np.float32(101)))
    assert benchmark.main(SMALL) == 1
    assert "100.0, not 101.0" in capsys.readouterr().out


def test_without_a_gpu_it_says_why(gpu, capsys):
    gpu.capabilities = []
    assert benchmark.main(SMALL) == 2
    assert "CUDA finds no GPU" in capsys.readouterr().err
