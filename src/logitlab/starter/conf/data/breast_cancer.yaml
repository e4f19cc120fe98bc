# Diagnosis from 30 measurements of cell nuclei.
path: data/breast_cancer.csv
target: diagnosis
positive: malignant
