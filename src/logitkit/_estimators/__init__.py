"""Estimators: they check input, encode labels, call a solver and hold the result."""
