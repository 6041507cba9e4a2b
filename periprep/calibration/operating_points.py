"""Selection of a threshold from a threshold table, for verification and for identification."""

import math
from statistics import NormalDist
from typing import NamedTuple

from periprep.comparison.similarity import to_fisher_z
from periprep.errors import InputError
from periprep.formats.threshold_file import ThresholdTable
from periprep.formatting import format_count, format_percent
from periprep.metrics.error_rates import MIN_FALSE_MATCHES

# Regardless of the image count, an FMR times the number of subject pairs must reach this value.
MIN_FALSE_MATCHING_SUBJECT_PAIRS = 0.1
_MIN_NORMAL_FMR = 1e-4


class OperatingPoint(NamedTuple):
    threshold: float
    fmr: float
    is_extrapolated: bool = False


def get_threshold_at_fmr(table: ThresholdTable, fmr: float | None = None) -> OperatingPoint:
    """Return the lowest threshold whose FMR is at most `fmr`."""
    fmr = table.default_fmr if fmr is None else fmr
    if not 0 < fmr < 1:
        raise InputError(f"--fmr must be a fraction between 0 and 1, such as 0.001 for 0.1%, got {fmr}.")
    if fmr < table.fmrs[-1]:
        required = format_count(_estimate_required_subjects(table, fmr), "subject")
        raise InputError(
            f"An FMR of {format_percent(fmr)} requires about {required} with as many images each. The thresholds "
            f"come from {table.subject_count}, which supports {format_percent(table.fmrs[-1])}.\n"
            "Request that FMR, or run 'periprep calibrate' on more subjects."
        )
    return next(point for point in map(OperatingPoint, table.thresholds, table.fmrs, strict=True) if point.fmr <= fmr)


def get_threshold_at_fpir(table: ThresholdTable, gallery_size: int, fpir: float | None) -> OperatingPoint:
    """The returned FMR is the probability of any false match in the gallery."""
    fpir = get_threshold_at_fmr(table, fpir).fmr
    fmr = convert_fpir_to_fmr(fpir, gallery_size)
    if fmr >= table.fmrs[-1]:
        return OperatingPoint(get_threshold_at_fmr(table, fmr).threshold, fpir)
    mean_z, last_z = map(to_fisher_z, (table.impostor_mean, table.thresholds[-1]))
    factor = _get_tail_quantile(fmr) / _get_tail_quantile(table.fmrs[-1])
    return OperatingPoint(round(math.tanh(mean_z + (last_z - mean_z) * factor), 6), fpir, is_extrapolated=True)


def _get_tail_quantile(fmr: float) -> float:
    """Normal, and then exponential: in real photos, rare shared conditions such as a cap's shadow dominate the tail."""
    exponential_factor = max(math.log(2 * fmr) / math.log(2 * _MIN_NORMAL_FMR), 1)
    return -NormalDist().inv_cdf(max(fmr, _MIN_NORMAL_FMR)) * exponential_factor


def convert_fpir_to_fmr(fpir: float, gallery_size: int) -> float:
    return -math.expm1(math.log1p(-fpir) / gallery_size) * (1 + 1e-9)


def _estimate_required_subjects(table: ThresholdTable, fmr: float) -> int:
    pairs_per_subject_pair = table.impostor_pair_count / math.comb(table.subject_count, 2)
    subject_pair_count = max(MIN_FALSE_MATCHES / pairs_per_subject_pair, MIN_FALSE_MATCHING_SUBJECT_PAIRS) / fmr
    return max(table.subject_count + 1, math.ceil(0.5 + math.sqrt(0.25 + 2 * subject_pair_count)))
