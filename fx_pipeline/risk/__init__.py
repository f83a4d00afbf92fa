"""What a forecast means for a book that is held: its risk, stresses, hedges, and quoted rates."""
