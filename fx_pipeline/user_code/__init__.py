"""Users' own factors and models: finding their code, telling when it changes, and running it."""
