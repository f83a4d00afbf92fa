"""Judges models and experiments on their stored scores, like for like."""
