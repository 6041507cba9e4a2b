"""Type aliases. They are evaluated lazily, so importing this module does not import NumPy."""

import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

type StrPath = str | os.PathLike[str]
type Pixels = NDArray[Any]
type Points = NDArray[np.float64]
type Matrix = NDArray[np.float64]
type Floats = NDArray[np.float64]
type Vectors = NDArray[np.float32]
type Mask = NDArray[np.bool_]
type Counts = NDArray[np.int64]
type Indices = NDArray[np.int64]
type Codes = NDArray[np.int64]  # categorical values as integers; -1 is null
