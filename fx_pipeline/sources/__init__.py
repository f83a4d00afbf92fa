"""From files and providers to checked observations."""
