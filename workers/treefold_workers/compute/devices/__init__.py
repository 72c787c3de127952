"""Where kernels run. A device owns memory, spreads a loop over its lanes, and launches it."""

from treefold_workers.compute.devices.cuda_probe import gpu_count, gpu_problem

__all__ = ["gpu_count", "gpu_problem"]
