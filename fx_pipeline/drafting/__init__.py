"""From a user's export to a mapping of it, by its values and its names."""
