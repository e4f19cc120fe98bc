# Stratified cross-validation.
name: cv
