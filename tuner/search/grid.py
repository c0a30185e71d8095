"""Configurations as rows of numbers."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from variants.space import Config, Space


class Grid:
    def __init__(self, space: Space) -> None:
        self._position = {
            name: {value: index for index, value in enumerate(values)}
            for name, values in space.params.items()
            if len(values) > 1
        }

    def positions(self, configs: Sequence[Config]) -> NDArray[np.intp]:
        """Each value's place among its parameter's choices, for the parameters that have several."""
        columns = [[place[config[name]] for config in configs] for name, place in self._position.items()]
        return np.array(columns, dtype=np.intp).reshape(len(columns), len(configs)).T
