"""The evidence and the rules by which a model becomes the champion."""
