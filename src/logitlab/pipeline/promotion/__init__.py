"""This package holds the evidence and the rules by which a model becomes the champion."""
