"""What this machine offers, within its container's limits."""

import os


def cores() -> int:
    from dask.system import cpu_count

    return int(cpu_count())


def memory() -> int:
    from distributed.system import memory_limit

    return int(memory_limit())


def gpu_name(index: int) -> str:
    """The value of CUDA_VISIBLE_DEVICES that leaves only our GPU number `index`."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is None:
        return str(index)
    names = visible.split(",")
    return names[index] if index < len(names) else ""
