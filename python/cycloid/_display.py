"""How a result shows itself."""


class Display:
    """The methods of a result that draw and save it."""
