"""The models and baselines, behind one interface."""
