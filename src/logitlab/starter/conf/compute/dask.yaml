# A folder of files, a piece at a time, on a Dask cluster. It needs the extra `cluster`.
name: dask
