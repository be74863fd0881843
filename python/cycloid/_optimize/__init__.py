"""Your own function, as in SciPy: derivatives, constraints and callbacks."""
