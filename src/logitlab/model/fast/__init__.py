"""Everything here only saves time or memory. Tests hold each part equal to the plain way."""
