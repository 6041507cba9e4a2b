"""Score normalization, applied to each embedding so that a score remains a dot product."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from periprep.formats.run_config import NormalizationConfig


class EmbeddingNormalizer(nn.Module):
    center: Tensor
    whitening: Tensor
    cohort: Tensor
    projection: Tensor
    impostor_variance_weights: Tensor

    def __init__(self, feature_dim: int, config: NormalizationConfig) -> None:
        super().__init__()
        self._config, self.embedding_dim = config, min(feature_dim, config.max_dim)
        self.register_buffer("center", torch.zeros(feature_dim))
        self.register_buffer("whitening", torch.eye(feature_dim))
        self.register_buffer("cohort", torch.zeros(1, feature_dim))
        self.register_buffer("projection", torch.eye(feature_dim, self.embedding_dim))
        self.register_buffer("impostor_variance_weights", torch.ones(self.embedding_dim))

    def forward(self, features: Tensor) -> Tensor:
        """As in s-norm, an eye with a high impostor score variance gets a shorter embedding."""
        unit_vectors = self._project_features(self._subtract_cohort_mean(self._whiten_features(features)))
        variances = (unit_vectors.square() * self.impostor_variance_weights).sum(dim=1, keepdim=True)
        return unit_vectors / variances.clamp(min=1) ** (self._config.length_exponent / 2)

    def fit(self, features: Tensor, labels: Tensor) -> None:
        variances, axes = _compute_principal_axes(features - _compute_class_means(features, labels)[labels])
        self.center = features.mean(dim=0)
        self.whitening = axes / (variances + self._config.shrinkage * variances.mean() + 1e-9).sqrt()
        whitened = self._whiten_features(features)
        self.cohort = functional.normalize(_compute_class_means(whitened, labels)[: self._config.max_cohort_size])
        residuals = self._subtract_cohort_mean(whitened)
        variances, axes = _compute_principal_axes(residuals)
        self.projection, variances = axes[:, -self.embedding_dim :], variances[-self.embedding_dim :]
        self.projection = self.projection * (variances / variances.max()) ** self._config.variance_exponent
        self.impostor_variance_weights = variances / (self._project_features(residuals).square() @ variances).min()

    def _whiten_features(self, features: Tensor) -> Tensor:
        """Whiten by the within-class covariance."""
        return functional.normalize((features - self.center) @ self.whitening)

    def _subtract_cohort_mean(self, whitened: Tensor) -> Tensor:
        """The mean is weighted toward the most similar training classes."""
        weights = (whitened @ self.cohort.T * self._config.cohort_inverse_temperature).softmax(dim=1)
        return functional.normalize(whitened - weights @ self.cohort)

    def _project_features(self, residuals: Tensor) -> Tensor:
        return functional.normalize(residuals @ self.projection)


def _compute_class_means(values: Tensor, labels: Tensor) -> Tensor:
    counts = torch.bincount(labels)
    return values.new_zeros(len(counts), values.shape[1]).index_add_(0, labels, values) / counts[:, None]


def _compute_principal_axes(values: Tensor) -> tuple[Tensor, Tensor]:
    """Return the uncentered variances in ascending order, and their axes."""
    variances, axes = torch.linalg.eigh((values.T @ values).double() / len(values))
    return variances.clamp(min=0).float(), axes.float()
