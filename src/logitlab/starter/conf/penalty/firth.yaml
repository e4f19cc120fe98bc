# Firth's bias reduction, for two classes. It has no strength.
name: firth
