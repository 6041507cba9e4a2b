"""An image that is decoded again only when a finer resolution is requested."""

import math
from collections.abc import Callable

from periprep.imaging.image_pyramid import ImagePyramid

type Decoder = Callable[[float], ImagePyramid]  # takes the minimum length of the shorter side


class LazyImage:
    def __init__(self, coarse: ImagePyramid, decoder: Decoder | None = None, *, mirrored: bool = False) -> None:
        """`decoder` is required if `coarse` is reduced. With `mirrored`, every resolution is flipped horizontally."""
        self._decoder, self._mirrored = decoder, mirrored
        self.coarse = coarse.flip_horizontally() if mirrored else coarse
        self._finer: dict[int, ImagePyramid] = {}

    def decode(self, max_reduction: float) -> ImagePyramid:
        """The result depends only on `max_reduction`, not on what was decoded before."""
        reduction = 2 ** int(math.log2(max(max_reduction, 1)))
        if self.coarse.reduction <= reduction or self._decoder is None:
            return self.coarse
        if reduction not in self._finer:
            image = self._decoder(min(self.coarse.size_wh) / reduction)
            self._finer[reduction] = image.flip_horizontally() if self._mirrored else image
        return self._finer[reduction]
