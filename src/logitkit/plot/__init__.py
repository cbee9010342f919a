"""Pictures. Each function draws on `ax`, or on a new figure, and returns it."""

from logitkit.plot._common import require_matplotlib
from logitkit.plot._model import confusion, loss_curve, weights
from logitkit.plot._path import path

__all__ = ["confusion", "loss_curve", "path", "require_matplotlib", "weights"]
