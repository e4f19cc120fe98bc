"""Dask: training on more rows than memory holds, and sweeps across machines."""
