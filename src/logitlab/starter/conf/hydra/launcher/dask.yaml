# A sweep's trials on a Dask cluster. It needs the extra `cluster`.
_target_: hydra_plugins.logitlab_dask.DaskLauncher
address: null   # a running scheduler; null starts a cluster on this machine
workers: null   # of that cluster; null is one for each core
