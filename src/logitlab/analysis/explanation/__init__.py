"""What the data say about each column: odds ratios, risk differences and tests."""
