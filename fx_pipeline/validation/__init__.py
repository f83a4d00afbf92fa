"""Checks the samplers against a simulator that shares nothing with them."""
