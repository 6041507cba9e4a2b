"""An EER after each epoch. It is logged, and selects nothing, so the calibration subjects stay unseen."""

import numpy as np
import torch
from torch.nn import functional

from periprep.codes import rank_within_groups
from periprep.comparison.comparison_set import ComparisonSet
from periprep.comparison.fusion import EyeEmbeddings
from periprep.comparison.similarity import EXCLUDED_BIN
from periprep.enums import PairRule
from periprep.formats.crop_files import CropReader
from periprep.formats.crop_table import CropTable
from periprep.formats.run_config import RunConfig
from periprep.metrics.error_rates import eer
from periprep.training.classifiers import ClassificationModel
from periprep.training.crop_cache import CropCache

_MAX_CROPS, _MAX_CROPS_PER_CLASS, _BATCH_SIZE = 256, 4, 64  # an epoch on MUCT takes 2% longer


class EpochValidator:
    def __init__(self, table: CropTable, model: ClassificationModel, config: RunConfig) -> None:
        classes, rng = table.to_numpy("class_id"), np.random.default_rng(0)
        rows = np.flatnonzero(rank_within_groups(classes, rng) < _MAX_CROPS_PER_CLASS)
        is_single = np.bincount(classes[rows])[classes[rows]] == 1
        self._table = table.take(np.sort(rows[np.lexsort((classes[rows], is_single))][:_MAX_CROPS]))
        self._model = model
        self._cache = CropCache(CropReader(self._table, config.crop.flip, config.crop.size), model.network, 2**28)

    @torch.no_grad()
    def measure_eer(self) -> float | None:
        """The same-side EER of cosines, before any normalization. None without both kinds of pair."""
        if not len(self._table):
            return None
        batches = self._cache.iter_batches(torch.arange(len(self._table)).split(_BATCH_SIZE))
        features = torch.cat([self._model.eval().network.extract_features(b, self._model.use_bf16) for b in batches])
        eyes = EyeEmbeddings.from_vectors(functional.normalize(features).nan_to_num().cpu().numpy())
        comparisons = ComparisonSet.from_table(self._table, eyes, np.ones(len(features), bool), PairRule.ALL)
        blocks = [block for pair_set in comparisons.build_same_side_pairs() for block in pair_set.iter_blocks()]
        genuine = np.concatenate([block.genuine.bins for block in blocks])
        impostor = np.concatenate([block.impostor[block.impostor != EXCLUDED_BIN] for block in blocks])
        return eer(genuine, impostor) if len(genuine) and len(impostor) else None
