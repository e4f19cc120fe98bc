"""Analysis turns a typed table into typed results: fits, scores, odds ratios and recalibrations."""
