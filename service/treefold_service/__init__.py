"""The REST service: routes, the job store, and the runner that drives a Dask cluster."""
