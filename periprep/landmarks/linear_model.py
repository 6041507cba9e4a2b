"""Linear models whose coefficients a script in `scripts/` has fitted."""

from functools import cached_property
from pathlib import Path

import numpy as np

from periprep.formats.documents import read_json
from periprep.types import Floats, Vectors


class LinearModel:
    def __init__(self, path: Path) -> None:
        self.path = path

    def predict(self, features: Floats | Vectors) -> Floats:
        """The last axis of `features` is replaced by one value for each output."""
        weights, biases = self._coefficients
        return np.asarray(features @ weights + biases)

    @cached_property
    def _coefficients(self) -> tuple[Floats, Floats]:
        document = read_json(self.path)
        return np.array(document["weights"]).T, np.array(document["biases"])
