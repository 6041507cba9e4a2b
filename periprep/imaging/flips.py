"""The flip that distinguishes the two sides in stored crops."""

import numpy as np

from periprep.enums import Flip, Side
from periprep.types import Matrix, Pixels

FLIP_DESCRIPTIONS = {
    Flip.V: "L crops (the eye on the viewer's left) are stored upside down.",
    Flip.H: "R crops (the eye on the viewer's right) are stored mirrored.",
    Flip.NONE: "Crops are stored unflipped. L is the eye on the viewer's left.",
}


def get_side_flip(side: Side, flip: Flip) -> Flip:
    """The flip applied to one side: `v` affects only L, and `h` only R."""
    return flip if (flip, side) in ((Flip.V, Side.L), (Flip.H, Side.R)) else Flip.NONE


def apply_flip(pixels: Pixels, flip: Flip) -> Pixels:
    """Flip a height × width × channels array. The operation is its own inverse."""
    return pixels[::-1] if flip is Flip.V else pixels[:, ::-1] if flip is Flip.H else pixels


def mirror_to_opposite_side(crop: Pixels, side: Side, flip: Flip) -> Pixels:
    """Mirror a stored crop, and apply the opposite side's flip instead of its own."""
    mirrored = apply_flip(apply_flip(crop, get_side_flip(side, flip)), Flip.H)
    return apply_flip(mirrored, get_side_flip(side.opposite, flip))


def build_flip_matrix(flip: Flip, size: int) -> Matrix:
    matrix = np.eye(3)
    if flip is not Flip.NONE:
        axis = 1 if flip is Flip.V else 0
        matrix[axis, axis], matrix[axis, 2] = -1, size - 1
    return matrix
