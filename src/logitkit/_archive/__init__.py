"""Saved models. docs/saving.md describes the format."""

from logitkit._archive.container import load, save

__all__ = ["load", "save"]
