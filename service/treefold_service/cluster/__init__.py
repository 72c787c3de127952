"""The Dask cluster: its processes, its certificates and the service's link to it."""
