"""This package is the HTTP application behind `logitlab serve`."""
