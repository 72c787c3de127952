"""What a job would launch on a GPU, without running any kernel."""

from typing import NamedTuple

import numpy as np

from tests.support import direct
from treefold_workers.compute.compiler.loop import Loop, Variant
from treefold_workers.compute.devices.cpu import Cpu
from treefold_workers.compute.devices.schedule import Schedule
from treefold_workers.compute.devices.threads import Threads


class Launch(NamedTuple):
    loop: Loop
    variant: Variant
    schedule: Schedule

    @property
    def threads(self):
        return len(self.schedule.start_table) * self.schedule.lanes.length


class DryRun(Threads):
    """Its memory stays zero, so that no fault or doubt holds."""

    _to_host, upload = Cpu._to_host, Cpu.upload

    def __init__(self):
        super().__init__()
        self.launches, self.reserved = [], 0

    def _reserve(self, size):
        self.reserved += size
        return self._to_host(np.zeros(size, np.uint8))

    def _launch_blocks(self, loop, variant, schedule, words, blocks):
        self.launches.append(Launch(loop, variant, schedule))


def launches_of(job, root):
    device = DryRun()
    direct.run(job | {"device": "gpu"}, root, lambda name: device)
    return device.launches
