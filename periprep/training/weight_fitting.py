"""Fitting of the weights of a run's score components, on subjects that it was not trained on."""

import numpy as np
import torch
from torch import Tensor

from periprep.formats.crop_files import CropReader
from periprep.formats.crop_table import CropTable
from periprep.formats.run_config import FusionConfig, RunConfig
from periprep.leakage.grouping import group_by_capture
from periprep.models.joint_network import JointNetwork
from periprep.training.crop_cache import CropCache
from periprep.training.normalizer_fitting import extract_sample_features, select_samples
from periprep.types import Codes, Floats

_MAX_SAMPLES, _MIN_SUBJECTS = 500, 3
_CANDIDATES = np.linspace(0.025, 0.975, 20)


class _WeightSearch:
    def __init__(self, subjects: Codes, captures: Codes) -> None:
        self._pairs = first, second = np.triu_indices(len(subjects), 1)
        self._is_impostor = subjects[first] != subjects[second]
        self._is_genuine = ~self._is_impostor & (captures[first] != captures[second])
        mated_subjects = subjects[first[self._is_genuine]]
        self._genuine_weights = 1 / np.bincount(subjects)[mated_subjects]
        self.subject_count = len(np.unique(mated_subjects))

    def compute_scores(self, embeddings: Tensor, eye_count: int = 1) -> Floats:
        """`eye_count` consecutive rows are one sample."""
        vectors = embeddings.view(-1, eye_count * embeddings.shape[1]).double().cpu().numpy()
        return np.asarray((vectors @ vectors.T)[self._pairs] / eye_count)

    def mix_scores(self, first: Floats, second: Floats) -> tuple[float, Floats]:
        """Return the weight of `second`, and the weighted mean.

        The candidates are averaged by their error. With few subjects the average is wide, so it stays near equal parts.
        """
        ratio = first[self._is_impostor].std() / (second[self._is_impostor].std() + 1e-12)
        errors = np.array([self._estimate_error((1 - share) * first + share * ratio * second) for share in _CANDIDATES])
        share = np.average(_CANDIDATES, weights=(errors.min() / errors) ** np.sqrt(self.subject_count))
        weight = float(share * ratio / (1 - share + share * ratio))
        return weight, (1 - weight) * first + weight * second

    def _estimate_error(self, scores: Floats) -> float:
        """The area above the ROC for normally distributed impostor scores, which is smoother than the EER."""
        impostors = scores[self._is_impostor]
        tails = torch.special.ndtr(
            torch.tensor((impostors.mean() - scores[self._is_genuine]) / (impostors.std() + 1e-12))
        )
        return float(np.average(tails.numpy(), weights=self._genuine_weights)) + 1e-9


@torch.no_grad()
def fit_score_weights(network: JointNetwork, held_out: CropTable, config: RunConfig) -> FusionConfig:
    """Set the face network's weights, and return the fusion with the joint weight. Few subjects give equal parts."""
    fusion = config.fusion.replace_fields(joint_weight=1.0)
    if not len(held_out):
        return fusion
    samples = select_samples(held_out, _MAX_SAMPLES)
    search = _WeightSearch(held_out.factorize("user_id")[samples[:, 0]], group_by_capture(held_out)[samples[:, 0]])
    if search.subject_count < _MIN_SUBJECTS:
        return fusion
    cache = CropCache(CropReader(held_out, config.crop.flip, config.crop.size), network.network, max_bytes=0)
    features = network.normalize_features(extract_sample_features(network, cache, held_out, samples))
    mixtures, parts = [], [(features.own, features.face), (features.own_joint, features.face_joint)]
    for index, eye_count in enumerate([2, 1] if samples.shape[1] == 2 else [1]):
        scores = [search.compute_scores(part, eye_count) for part in parts[index] if part is not None]
        if len(scores) == 2:
            network.adapter.face_weights[index], scores[0] = search.mix_scores(*scores)
        mixtures.append(scores[0])
    if len(mixtures) == 1:
        return fusion
    weight, _ = search.mix_scores(*mixtures)
    return fusion.replace_fields(joint_weight=round(min(weight, 0.95) / (1 - min(weight, 0.95)), 3) or 0.001)
