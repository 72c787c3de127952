"""Asking the real service for a GPU."""

import numpy as np
import pytest

from treefold_engine.errors import TreefoldError
from treefold_workers.compute.devices import gpu_problem


@pytest.fixture(scope="module")
def source(root):
    np.save(root / "for_a_gpu.npy", np.arange(100, dtype="float32"))
    return "for_a_gpu.npy"


@pytest.mark.skipif(gpu_problem() is None, reason="this machine has a GPU")
def test_without_one_the_job_is_refused_at_submission(client, source):
    before = {job.id for job in client.jobs()}
    with pytest.raises(TreefoldError, match=r"pip install .*\[gpu\].*treefold worker --gpu") as refusal:
        client.submit(source, "sum", device="gpu")
    assert (refusal.value.code, refusal.value.field) == ("invalid_request", "device")
    assert {job.id for job in client.jobs()} <= before
    assert float(client.reduce(source, "sum", device="cpu")) == 4950


@pytest.mark.parametrize(
    ("op", "on_cpu"), [("max", []), (["sum", "median"], ["exact recomputation", "quantiles"])]
)
def test_the_plan_shows_what_stays_on_the_cpu(client, source, op, on_cpu):
    plan = client.plan(source, op, device="gpu")
    assert (plan["device"], plan["on_cpu"]) == ("gpu", on_cpu)
