"""What may be published, and what the published positions earned."""
