"""An embedding network with a joint embedding of both eyes, and optionally a frozen face recognition network."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from periprep.enums import Flip, Side
from periprep.formats.run_config import RunConfig
from periprep.imaging.flips import get_side_flip
from periprep.models.devices import enforce_ieee_float32
from periprep.models.embedding_network import EmbeddingNetwork
from periprep.models.face_canvas import FaceCanvas
from periprep.models.foreign_onnx import OnnxNetwork
from periprep.models.normalization import EmbeddingNormalizer
from periprep.types import Indices, Mask, Pixels, Vectors

_FLIP_DIMENSIONS = {Flip.NONE: [], Flip.V: [2], Flip.H: [3]}
_MIRROR_DIMENSIONS = {Flip.NONE: [3], Flip.V: [2, 3], Flip.H: []}  # from a crop to its mirror image as the other side


class Features(NamedTuple):
    """Each crop has a row of `own` and `face`, and each pair one of the others. None is a part that the run lacks."""

    own: Tensor
    own_joint: Tensor | None  # pairs × 2 × features: each eye's, averaged with those of the other eye's mirror image
    face: Tensor | None
    face_joint: Tensor | None


class Adapter(nn.Module):
    """What is fitted after training, beside the network's own normalizer."""

    face_weights: Tensor  # the face network's part of an eye's score and of a joint score

    def __init__(self, config: RunConfig, own_dim: int, face_dim: int) -> None:
        super().__init__()
        own = config.network.normalization if config.has_joint_embedding else None
        face = config.face_model.normalization if config.face_model else None
        self.own_joint = EmbeddingNormalizer(own_dim, own) if own else None
        self.face, self.face_joint = (EmbeddingNormalizer(face_dim, face) if face else None for _ in range(2))
        self.register_buffer("face_weights", torch.full((2,), 0.5))


class JointNetwork(nn.Module):
    """An eye's embedding depends on that eye alone. `pairs` holds the crop indices of L and R of each whole image."""

    def __init__(self, network: EmbeddingNetwork, face_network: OnnxNetwork | None, config: RunConfig) -> None:
        super().__init__()
        self.network, self.face_network, self._flip = network, face_network, config.crop.flip
        self.canvas, self.face_dim = FaceCanvas(face_network, config.crop) if face_network else None, 0
        if self.canvas:
            sample = self.canvas(torch.zeros(1, 3, config.crop.size, 2 * config.crop.size))
            self.face_dim = self._run_face_network(sample).shape[1]
        self.adapter = Adapter(config, network.feature_dim, self.face_dim)

    @property
    def embedding_dim(self) -> int:
        return self.network.embedding_dim + (self.adapter.face.embedding_dim if self.adapter.face else 0)

    def build_face_inputs(self, crops: Tensor, is_right: Tensor, pairs: Tensor) -> Tensor:
        """Return each eye beside its own mirror image, then each pair, and then each pair's mirror image."""
        assert self.canvas
        left, right = (_flip_images(crops, _FLIP_DIMENSIONS[get_side_flip(side, self._flip)]) for side in Side)
        as_left = torch.where(is_right.view(-1, 1, 1, 1), right.flip(3), left)
        joint = torch.cat([left[pairs[:, 0]], right[pairs[:, 1]]], 3)
        inputs: Tensor = self.canvas(torch.cat([torch.cat([as_left, as_left.flip(3)], 3), joint, joint.flip(3)]))
        return inputs

    def extract_features(self, crops: Tensor, is_right: Tensor, pairs: Tensor) -> Features:
        if not self.face_network:
            return self.collect_features(crops, pairs, None)
        return self.collect_features(
            crops, pairs, self._run_face_network(self.build_face_inputs(crops, is_right, pairs))
        )

    def collect_features(self, crops: Tensor, pairs: Tensor, face_outputs: Tensor | None) -> Features:
        # Indices, unlike slices and reshapes, export for any number of pairs, including none.
        images, crop_indices = self.network.resize_crops(crops), torch.arange(crops.shape[0], device=crops.device)
        first = crops.shape[0] + torch.arange(pairs.shape[0], device=crops.device)
        second = first + pairs.shape[0]
        if self.adapter.own_joint:
            opposites = images[torch.cat([pairs[:, 1], pairs[:, 0]])]
            images = torch.cat([images, _flip_images(opposites, _MIRROR_DIMENSIONS[self._flip])])
        own, own_joint = self.network.extract_features(images), None
        if self.adapter.own_joint:
            own_joint = (own[pairs] + own[torch.stack([first, second], 1)]) / 2
        if face_outputs is None:
            return Features(own[crop_indices], own_joint, None, None)
        face_joint = (face_outputs[first] + face_outputs[second]) / 2
        return Features(own[crop_indices], own_joint, face_outputs[crop_indices], face_joint)

    def normalize_features(self, features: Features) -> Features:
        """`own_joint` becomes one row for each pair."""
        adapter, (own, own_joint, face, face_joint) = self.adapter, features
        if adapter.own_joint and own_joint is not None:
            own_joint = torch.cat([adapter.own_joint(own_joint[:, side]) for side in (0, 1)], 1) / 2**0.5
        if adapter.face and adapter.face_joint:
            face, face_joint = adapter.face(face), adapter.face_joint(face_joint)
        return Features(self.network.normalize_features(own), own_joint, face, face_joint)

    def forward(self, features: Features) -> tuple[Tensor, Tensor]:
        (own, own_joint, face, face_joint), weights = self.normalize_features(features), self.adapter.face_weights
        return _concatenate_parts(own, face, weights[0]), _concatenate_parts(own_joint, face_joint, weights[1])

    def embed_eyes(self, crops: Pixels, is_right: Mask, pairs: Indices) -> tuple[Vectors, Vectors]:
        with torch.inference_mode(), enforce_ieee_float32(device := self.network.device):
            pairing = (torch.tensor(array, device=device) for array in (is_right, pairs))
            embeddings, joint = self(self.extract_features(self.network.convert_crops(crops), *pairing))
            return np.asarray(embeddings.cpu().numpy()), np.asarray(joint.cpu().numpy())

    def _run_face_network(self, inputs: Tensor) -> Tensor:
        assert self.face_network
        return torch.from_numpy(self.face_network.run_inputs(inputs.cpu().numpy())).float().to(inputs.device)


def _flip_images(images: Tensor, dimensions: list[int]) -> Tensor:
    return images.flip(dimensions) if dimensions else images


def _concatenate_parts(own: Tensor | None, face: Tensor | None, face_weight: Tensor) -> Tensor:
    """The dot product of two results is the weighted mean of their parts' dot products."""
    if own is None or face is None:
        [only] = (part for part in (own, face) if part is not None)
        return only
    return torch.cat([own * (1 - face_weight).sqrt(), face * face_weight.sqrt()], 1)
