"""The pipeline is everything that touches DVC, Hydra, MLflow or Dask, and the project's folder."""
