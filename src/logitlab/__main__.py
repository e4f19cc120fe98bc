"""`python -m logitlab` is the same as the command `logitlab`."""

from logitlab.cli import main

if __name__ == "__main__":  # a Dask worker imports this module again
    raise SystemExit(main())
