"""Whether this process can use a GPU. Loads neither LLVM nor, unless it is installed, CUDA."""

from functools import cache


@cache
def _probe() -> tuple[int, str | None]:
    try:
        import cupy
    except ImportError:
        return 0, 'CuPy is not installed. Install Treefold with its GPU extra: pip install ".[gpu]".'
    try:
        count = cupy.cuda.runtime.getDeviceCount()
    except RuntimeError as error:
        return 0, f"CUDA finds no usable GPU ({error}). Check the NVIDIA driver with nvidia-smi."
    return count, None if count else "CUDA finds no GPU. Check CUDA_VISIBLE_DEVICES and nvidia-smi."


def gpu_count() -> int:
    return _probe()[0]


def gpu_problem() -> str | None:
    """Why no GPU can be used, with the remedy; None if one can."""
    return _probe()[1]
