"""This package presents an assessment: as result files, as `report.html` and as printed lines."""
