"""Failures to acquire, and the transaction rates of ISO/IEC 19795-1 that include them."""

from collections import Counter
from typing import Any

import numpy as np

from periprep.acquisition import Status
from periprep.codes import find_first_indices
from periprep.formats.crop_table import CropTable
from periprep.metrics.pair_scores import PairScores


def summarize_acquisition(table: CropTable) -> dict[str, Any]:
    """An image fails if none of its rows is OK."""
    table = table.select("source", "user_id", "status")
    images, is_ok = table.factorize("source"), table.is_in("status", Status.OK)
    first_rows = table.take(find_first_indices(images))
    is_failed = np.bincount(images, is_ok, len(first_rows)) == 0
    subjects = first_rows.factorize("user_id")
    attempts = PairScores(np.zeros(len(subjects)), np.ones(len(subjects), bool), np.column_stack([subjects] * 2))
    return {
        "image_count": len(first_rows),
        "failed_image_count": int(is_failed.sum()),
        **attempts.summarize_estimate("fta_rate", attempts.estimate_mean(is_failed, attempts.is_genuine)),
        "failures_by_cause": dict(Counter(first_rows.take(is_failed).to_list("status")).most_common()),
    }


def add_transaction_rates(rates: dict[str, Any], acquisition: dict[str, Any] | None) -> None:
    """Add FAR and FRR, for one attempt in each transaction."""
    fmr, fnmr, fta_rate = rates["fmr"], rates["fnmr"], acquisition["fta_rate"] if acquisition else None
    rates["far"] = None if fta_rate is None or fmr is None else fmr * (1 - fta_rate)
    rates["frr"] = None if fta_rate is None or fnmr is None else fta_rate + fnmr * (1 - fta_rate)
