"""`minimize`, as in SciPy: its constraints, finite differences and trees of variables."""
