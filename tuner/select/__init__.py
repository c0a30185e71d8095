"""What the sweeps of other shapes say of a new one: which variants and configurations to try first.

Its times only rank. They are never shown, stored or compared with a measurement.
"""

from tuner.select.prior import Guess, Prior, opening_of

__all__ = ["Guess", "Prior", "opening_of"]
