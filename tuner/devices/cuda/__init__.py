"""A GPU through CuPy. Only `card` can be imported where CuPy is not installed."""
