# Lasso and ridge, mixed by l1_ratio.
name: elasticnet
