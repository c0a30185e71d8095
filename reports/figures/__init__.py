"""The report's figures. Each function returns one figure's images, by suffix, in the style of style.py."""
