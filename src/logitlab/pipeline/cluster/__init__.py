"""Dask trains on more rows than memory holds, and runs sweeps across machines."""
