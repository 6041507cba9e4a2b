"""Everything that needs the networks: the landmarks of the selected face, and each eye's occlusion and quality."""

import numpy as np

from periprep.acquisition import AcquisitionError, Status
from periprep.cropping.interleaving import Stages
from periprep.formats.crop_config import CropConfig
from periprep.formats.face_records import FaceHint, FaceRecord
from periprep.imaging.lazy_image import LazyImage
from periprep.imaging.transforms import transform_points
from periprep.landmarks.detection_passes import detect_upright_faces
from periprep.landmarks.hinted_faces import fit_face_in_box, fit_face_to_eyes
from periprep.landmarks.search import find_faces
from periprep.landmarks.selection import select_face
from periprep.quality.eye_assessment import assess_eyes


def iter_analysis_stages(image: LazyImage, config: CropConfig, hint: FaceHint | None) -> Stages[FaceRecord]:
    selection = None
    try:
        if hint:
            points_xy = np.array(hint.points_xy)
            points_xy = transform_points(image.coarse.mirror_matrix, points_xy) if config.mirrored else points_xy
            face, fit = (fit_face_in_box if hint.is_box else fit_face_to_eyes)(image, points_xy)
        else:
            detections = detect_upright_faces(image.coarse)
            yield None
            candidates = find_faces(image, detections)
            selection = config.faces if len(candidates) > 1 else None
            face, fit = select_face(candidates, image.coarse, config.faces)
        yield None
        occlusions, qualities = assess_eyes(image, face, fit)
    except AcquisitionError as error:
        return FaceRecord(error.status, error.detail, selection, hint)
    return FaceRecord(Status.OK, None, selection, hint, face.to_bytes(), occlusions, qualities)
