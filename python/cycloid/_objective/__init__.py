"""Your own function as the native module calls it, with its derivatives."""
