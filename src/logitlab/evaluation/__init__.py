"""How good a model is: resampling, metrics, and the comparison with scikit-learn."""
