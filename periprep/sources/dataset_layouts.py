"""The file naming conventions of public datasets."""

import re
from collections.abc import Callable
from typing import NamedTuple

from periprep.enums import FaceSelection, Layout, SideConvention
from periprep.sources.labels import Label
from periprep.sources.path_patterns import PathPattern


class DatasetLayout(NamedTuple):
    example_path: str
    parse_label: Callable[[str], Label | None]
    side_convention: SideConvention | None = None  # set for single-eye datasets
    face_selection: FaceSelection | None = None  # the default of --faces


def _parse_paired_classes(source: str) -> Label | None:
    """Classes 2k - 1 and 2k are one subject's eyes; equal session and image numbers are one capture."""
    match = re.search(r"(?:^|/)C(\d+)_S(\d+)_I(\d+)\.\w+\Z", source, re.IGNORECASE)
    return match and Label(str((int(match[1]) + 1) // 2), match[2], match[3], is_labeled_left=int(match[1]) % 2 == 1)


def _define_layout(example_path: str, pattern: str, side_convention: SideConvention | None = None) -> DatasetLayout:
    return DatasetLayout(example_path, PathPattern(pattern).parse_label, side_convention)


_CASIA_EYE_PATTERN = r"S?{user:\d{3}}{side}{capture:\d+}.*"
_parse_numbered_name = PathPattern("{user:[^/]+}_????.*").parse_label
LAYOUTS = {
    Layout.LFW: DatasetLayout("Aaron_Peirsol/Aaron_Peirsol_0001.jpg", _parse_numbered_name, None, FaceSelection.CENTER),
    Layout.MFR2: DatasetLayout("ArifAlvi/ArifAlvi_0001.png", _parse_numbered_name, None, FaceSelection.CENTER),
    Layout.MUCT: _define_layout("000/i000qa-fn.jpg", r"i{user:\d{3}}{capture:[a-z]}?-??.*"),
    Layout.CASIA_DISTANCE: _define_layout("000/S4000D00.jpg", r"S4{user:\d{3}}D*"),
    Layout.CASIA_THOUSAND: _define_layout("000/L/S5000L00.jpg", _CASIA_EYE_PATTERN, SideConvention.SUBJECT),
    Layout.CASIA_LAMP: _define_layout("001/L/S2001L01.jpg", _CASIA_EYE_PATTERN, SideConvention.SUBJECT),
    Layout.UBIPR: DatasetLayout("C511_S1_I15.jpg", _parse_paired_classes, SideConvention.VIEWER),
    Layout.UBIRIS2: DatasetLayout(
        "CLASSES_400_300_Part1/C259_S1_I6.tiff", _parse_paired_classes, SideConvention.VIEWER
    ),
    Layout.MMU: _define_layout("1/left/aeval1.bmp", r"{user}/{side}/*{capture:\d}.*", SideConvention.SUBJECT),
    Layout.IITD: _define_layout("001/01_L.bmp", r"{user}/{capture:\d+}_{side}.*", SideConvention.SUBJECT),
    Layout.VISOB: _define_layout(
        "iphone_day_light_short/enrollment_left_eye/1144/1144_1001_l_c.png",
        r"{session:(?:[^/]+/)?[^/]+}_{side}_eye/{user}/{user}_{capture}_*",
        SideConvention.SUBJECT,
    ),
}
