"""Whether this process can use a GPU. Loads neither LLVM nor, unless it is installed, CUDA."""

from functools import cache

LEAST_CAPABILITY = 70
"""The compute capability that the kernels' PTX asks for, times ten."""


@cache
def _probe() -> tuple[int, str | None]:
    try:
        import cupy
    except (ImportError, OSError, RuntimeError) as error:
        if isinstance(error, ModuleNotFoundError) and error.name == "cupy":
            return 0, 'CuPy is not installed. Install Treefold with its GPU extra: pip install ".[gpu]".'
        cause = error.__cause__ or error  # CuPy wraps the cause in a page of advice.
        return 0, f"CuPy does not load ({cause}). Install the one CuPy package that matches your CUDA."
    try:
        count = cupy.cuda.runtime.getDeviceCount()
        capabilities = [int(cupy.cuda.Device(number).compute_capability) for number in range(count)]
    except RuntimeError as error:
        return 0, f"CUDA finds no usable GPU ({error}). Check the NVIDIA driver with nvidia-smi."
    for number, capability in enumerate(capabilities):
        if capability < LEAST_CAPABILITY:
            return 0, (
                f"GPU {number} has compute capability {capability / 10}, and the kernels need "
                f"{LEAST_CAPABILITY / 10} or later. Name only newer GPUs in CUDA_VISIBLE_DEVICES."
            )
    return count, None if count else "CUDA finds no GPU. Check CUDA_VISIBLE_DEVICES and nvidia-smi."


def gpu_count() -> int:
    return _probe()[0]


def gpu_problem() -> str | None:
    """Why no GPU can be used, with the remedy; None if one can."""
    return _probe()[1]
