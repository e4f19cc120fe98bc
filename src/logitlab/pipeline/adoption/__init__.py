"""This package brings a file into the project, as new data or as a later version of old data."""
