"""Walks a model forward through its inputs: where it is fitted, and each week's forecast."""
