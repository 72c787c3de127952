"""How arithmetic runs: the compiler, devices and kernels. It knows nothing of files."""
