"""The GPU's own kernels and launch geometry, run on the CPU with the threads in a shuffled order."""

from array import array

import numpy as np

from treefold_workers.compute.compiler.targets import threads_on_cpu_kernel
from treefold_workers.compute.devices.cpu import Cpu
from treefold_workers.compute.devices.threads import BLOCK_THREADS, Threads
from treefold_workers.compute.devices.view import address_of


class ThreadsOnCpu(Threads):
    _reserve, _to_host, upload = Cpu._reserve, Cpu._to_host, Cpu.upload

    def __init__(self):
        super().__init__()
        self._live = []

    def _launch_blocks(self, loop, variant, schedule, words, blocks):
        order = np.random.default_rng(blocks).permutation(blocks * BLOCK_THREADS)
        words = [*schedule.host_header, *words, len(order), address_of(order)]
        threads_on_cpu_kernel(loop, variant).run(array("q", words).tobytes())
