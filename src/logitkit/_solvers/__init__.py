"""Solvers: from a design matrix and targets to coefficients."""
