# strength * sum(abs(w))
name: lasso
