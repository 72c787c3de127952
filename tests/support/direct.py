"""Run a job in this process, task by task, as the service's runner does on a cluster."""

import tempfile
from dataclasses import dataclass

import numpy as np

from treefold_engine.chunking import box_of
from treefold_engine.job import parse_job
from treefold_engine.planning import Plan, next_stage, warnings_from
from treefold_engine.settings import PlanSettings
from treefold_workers import results
from treefold_workers.storage import Access
from treefold_workers.tasks import dispatch, prepare


@dataclass
class Outcome:
    values: dict[str, np.ndarray]
    plan: Plan
    warnings: list[str]
    stages: int
    location: str

    def __getitem__(self, name):
        return self.values[name]

    @property
    def only(self):
        (values,) = self.values.values()
        return values

    def with_nan(self, name):
        """An output of whole numbers or bools as floats, with NaN where it is missing."""
        array = results.open_result(self.location).output(name).array
        values = array.read()
        return np.where(values == array.attrs.get("_FillValue", np.nan), np.nan, values)

    @property
    def labelled(self):
        """The one output as xarray reads it, with NaN where it is missing."""
        import xarray as xr

        return xr.open_zarr(self.location, chunks=None)[self.plan.outputs[0].name].load()


def execute(prepared, location, devices=dispatch.open_device):
    """Every stage's reports."""
    stage, every = prepared.plan.outline.first_stage, []
    while stage:
        values = []
        for task in stage.tasks:
            inputs = [values[earlier] for earlier in task.inputs]
            values.append(dispatch.run(prepared, task, location, inputs, lambda: None, devices))
        every.append([value for task, value in zip(stage.tasks, values, strict=True) if task.reports])
        stage = next_stage(prepared.plan.outline, stage, every[-1])
    return every


def run(job, root, devices=dispatch.open_device, access=None, **settings):
    """The result stays in a new folder under `root`, at `outcome.location`."""
    prepared = prepare(parse_job(job), access or Access(roots=(str(root),)), PlanSettings(**settings))
    location = f"{tempfile.mkdtemp(dir=root)}/result.zarr"
    stages = execute(prepared, location, devices)
    values = {o.name: results.read_box(location, o, box_of(o.shape)) for o in prepared.plan.outputs}
    warnings = [*prepared.warnings, *warnings_from([report for stage in stages for report in stage])]
    return Outcome(values, prepared.plan, warnings, len(stages), location)
