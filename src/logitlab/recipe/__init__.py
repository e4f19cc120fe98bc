"""This package holds the entry point of logged MLflow models."""
