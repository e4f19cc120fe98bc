"""Each file here is one command of the command line. `cli.py` lists them."""
