"""Two-eye fusion: pairing the eyes of a capture, weighting them by pose, and substituting an occluded far eye."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from periprep.codes import find_first_indices
from periprep.comparison.similarity import Templates
from periprep.formats.run_config import FusionConfig
from periprep.quality.image_statistics import STATISTIC_COUNT
from periprep.types import Codes, Indices, Mask, Vectors

MISSING_EYE = -1


@dataclass(frozen=True)
class EyeEmbeddings:
    """At high yaw, the near eye also has a mirrored embedding, which replaces the far eye's in fusion."""

    embeddings: Vectors
    weights: Vectors
    has_mirrored: Mask
    mirrored_embeddings: Vectors  # one row for each true element of has_mirrored
    image_statistics: Vectors  # NaN if unknown
    defects: Codes  # indices into list(Defect), or -1 for a usable eye
    joint_embeddings: Vectors  # of the eye's image; zero unless the image has both eyes
    joint_weight: float = 0

    @classmethod
    def from_vectors(cls, embeddings: Vectors) -> EyeEmbeddings:
        count = len(embeddings)
        statistics, defects = np.full((count, STATISTIC_COUNT), np.nan, np.float32), np.full(count, -1)
        return cls(
            embeddings,
            np.ones(count, np.float32),
            np.zeros(count, bool),
            embeddings[:0],
            statistics,
            defects,
            embeddings[:, :0],
        )

    @classmethod
    def concatenate_chunks(cls, chunks: Sequence[EyeEmbeddings]) -> EyeEmbeddings:
        if not chunks:
            return cls.from_vectors(np.zeros((0, 0), np.float32))
        arrays: dict[str, Any] = {name: np.concatenate([vars(c)[name] for c in chunks]) for name in _ARRAY_FIELDS}
        return replace(chunks[0], **arrays)

    @property
    def is_usable(self) -> Mask:
        return self.defects < 0

    def take(self, mask: Mask | Indices) -> EyeEmbeddings:
        mirrored = self.mirrored_embeddings[(self.has_mirrored.cumsum() - 1)[mask][self.has_mirrored[mask]]]
        arrays = {name: vars(self)[name][mask] for name in _ARRAY_FIELDS if name != "mirrored_embeddings"}
        return replace(self, **arrays, mirrored_embeddings=mirrored)

    def fuse_eyes(self, indices: Indices) -> Templates:
        """`indices` has one row per capture: the index of L and of R, or MISSING_EYE."""
        is_present, opposites = indices != MISSING_EYE, indices[:, ::-1]
        vectors, weights = self.embeddings[indices], self.weights[indices] * is_present
        is_replaced = self.has_mirrored[opposites] & is_present.all(axis=1, keepdims=True)
        if is_replaced.any():
            vectors[is_replaced] = self.mirrored_embeddings[self.has_mirrored.cumsum()[opposites[is_replaced]] - 1]
        vectors *= weights[..., None]
        flat = vectors.reshape(len(indices), 2 * self.embeddings.shape[1])
        if not self.joint_embeddings.shape[1]:
            return Templates(flat, weights)
        joint_weights = np.sqrt(2 * self.joint_weight * weights.prod(axis=1) * self.has_joint_embedding(indices))[
            :, None
        ]
        joint = self.joint_embeddings[indices[:, 0]] * joint_weights
        return Templates(np.hstack([flat, joint]), np.hstack([weights, joint_weights]))

    def has_joint_embedding(self, indices: Indices) -> Mask:
        """Both eyes must be of one image."""
        left, right = self.joint_embeddings[indices.T]
        return np.asarray((indices != MISSING_EYE).all(axis=1) & left.any(axis=1) & (left == right).all(axis=1))


_ARRAY_FIELDS = [field.name for field in fields(EyeEmbeddings) if field.name != "joint_weight"]


def compute_pose_weights(config: FusionConfig, yaw: Vectors, is_right: Mask) -> Vectors:
    cosines = np.cos(np.radians(_compute_eye_yaw(yaw, is_right) + config.eye_normal_degrees))
    return np.asarray(cosines.clip(config.min_pose_cosine) ** config.pose_weight_exponent, np.float32)


def get_substitution_mask(config: FusionConfig, yaw: Vectors, is_right: Mask) -> Mask:
    """Select the near eyes whose mirror image replaces the far eye."""
    return _compute_eye_yaw(yaw, is_right) < -(config.substitution_yaw or np.inf)


def describe_fusion(config: FusionConfig) -> str:
    joint = "include a joint embedding of both eyes and " * bool(config.joint_weight)
    if not config.pose_weight_exponent:
        return f"two-eye scores {joint}are {'' if joint else 'unweighted '}means"
    substitution = f"the mirrored near eye replacing the far eye above {config.substitution_yaw:g}° of yaw"
    return f"two-eye scores {joint}are weighted by pose, with {substitution}"


def group_eyes(images: Codes, captures: Codes, is_right: Mask) -> Indices:
    """Return the indices of L and R, or MISSING_EYE, for each image, or for each capture of single-eye images."""
    pairs, is_unpaired = [], np.ones(len(images), bool)
    for keys in (images, captures):
        candidates = map(np.flatnonzero, (is_unpaired & ~is_right, is_unpaired & is_right))
        left, right = (indices[find_first_indices(keys[indices])] for indices in candidates)
        _, in_left, in_right = np.intersect1d(keys[left], keys[right], assume_unique=True, return_indices=True)
        pairs.append(np.column_stack([left[in_left], right[in_right]]))
        is_unpaired[pairs[-1]] = False
    unpaired = np.flatnonzero(is_unpaired)[:, None]
    return np.concatenate([*pairs, np.where(is_right[unpaired] == [False, True], unpaired, MISSING_EYE)])


def list_eye_pairs(images: Codes, is_right: Mask) -> Indices:
    """Return the indices of L and R for each image that has both."""
    indices = group_eyes(images, images, is_right)
    return np.asarray(indices[(indices != MISSING_EYE).all(axis=1)])


def _compute_eye_yaw(yaw: Vectors, is_right: Mask) -> Vectors:
    """Degrees by which the head's yaw rotates each eye away from the camera."""
    return np.asarray(np.nan_to_num(yaw) * np.where(is_right, 1, -1))
