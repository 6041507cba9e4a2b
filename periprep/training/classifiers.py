"""The classifiers that are attached to the embedding network during training."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from periprep.formats.run_config import ArcFaceConfig, CosFaceConfig, LossConfig, SoftmaxConfig
from periprep.models.embedding_network import EmbeddingNetwork
from periprep.training.losses import OEBSLoss


class MarginHead(nn.Module):
    """CosFace or ArcFace logits, computed separately for each part of the feature vector."""

    def __init__(
        self, class_count: int, feature_dim: int, part_count: int, config: CosFaceConfig | ArcFaceConfig
    ) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(class_count, part_count, feature_dim // part_count) * 0.01)
        self._config = config

    def forward(self, features: Tensor, classes: Tensor) -> Tensor:
        parts = functional.normalize(features.view(len(features), *self.weight.shape[1:]), dim=2)
        cosines = torch.einsum("bpd,cpd->bcp", parts, functional.normalize(self.weight, dim=2))
        is_target = classes[:, None] == torch.arange(len(self.weight), device=classes.device)
        margins: Tensor | float = self._config.margin
        if isinstance(self._config, ArcFaceConfig):
            targets = cosines.gather(1, classes.view(-1, 1, 1).expand(-1, 1, cosines.shape[2])).clamp(-0.9999, 0.9999)
            angles, margin = targets.acos() + self._config.margin, self._config.margin
            # Beyond pi the cosine would rise again, so the margin becomes constant.
            margins = torch.where(angles < math.pi, targets - angles.cos(), margin * math.sin(margin))
        return (cosines - margins * is_target[..., None]) * self._config.scale


class SoftmaxHead(nn.Linear):
    def forward(self, features: Tensor, classes: Tensor) -> Tensor:  # type: ignore[override]
        return super().forward(features)


class ClassificationModel(nn.Module):
    def __init__(self, network: EmbeddingNetwork, class_count: int, loss: LossConfig, use_bf16: bool) -> None:
        super().__init__()
        self.network, self.use_bf16 = network, use_bf16
        self.classifier: nn.Module
        if not isinstance(loss, SoftmaxConfig):
            part_count = network.head.part_count if network.head else 1
            self.classifier = MarginHead(class_count, network.feature_dim, part_count, loss)
        else:
            self.classifier = SoftmaxHead(network.feature_dim, class_count)

    def forward(self, images: Tensor, classes: Tensor) -> Tensor:
        logits: Tensor = self.classifier(self.network.extract_features(images, self.use_bf16), classes)
        return logits


def compute_gradients(
    model: ClassificationModel,
    wrapped: nn.Module,
    criterion: OEBSLoss,
    images: Tensor,
    classes: Tensor,
    opposites: Tensor,
) -> Tensor:
    """Return the loss. `wrapped` is `model`, possibly wrapped in DistributedDataParallel."""
    model.zero_grad()
    loss: Tensor = criterion(wrapped(images, classes), classes, opposites)
    loss.backward()
    criterion.suppress_rows(model.classifier.parameters(), opposites)
    return loss.detach()
