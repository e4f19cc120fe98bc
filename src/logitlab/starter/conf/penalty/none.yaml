# Plain maximum likelihood.
name: none
