"""What to compute: jobs, reducers and plans. Pure: no I/O, no Dask, no LLVM."""

__version__ = "0.1.0"
