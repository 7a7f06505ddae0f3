"""The basis family: a Gaussian process on log mortality, pushed through survival sums."""
