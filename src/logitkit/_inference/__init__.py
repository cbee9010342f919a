"""Standard errors, tests and intervals for unpenalised and Firth fits."""
