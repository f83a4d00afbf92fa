"""A home: one data set's folder, and what is read or sent from it."""
