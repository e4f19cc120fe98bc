"""Checked, validated, tracked and reproducible logistic regression."""
