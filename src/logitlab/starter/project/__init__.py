"""This folder holds your own code. logitlab finds it here, with nothing to register."""
