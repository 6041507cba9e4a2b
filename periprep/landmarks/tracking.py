"""Following of a face through a video, so that the detector seldom runs."""

from periprep.enums import FaceSelection
from periprep.imaging.lazy_image import LazyImage
from periprep.landmarks.blazeface import Detection
from periprep.landmarks.candidates import FaceCandidate
from periprep.landmarks.detection_passes import detect_upright_faces
from periprep.landmarks.face_landmarks import FaceLandmarks
from periprep.landmarks.face_mesh import MeshFit
from periprep.landmarks.search import FaceSearch, find_faces
from periprep.landmarks.selection import get_valid_landmarks, select_face


class FaceTracker:
    def __init__(self, selection: FaceSelection) -> None:
        self._selection, self._is_search_due = selection, True
        self.face: FaceLandmarks | None = None

    def request_search(self) -> None:
        """The next frame gets an image's whole search, which notices other faces and small ones."""
        self._is_search_due = True

    def locate_face(self, image: LazyImage) -> tuple[FaceLandmarks, MeshFit]:
        """Raises AcquisitionError, like `select_face`."""
        previous, is_search_due, self.face, self._is_search_due = self.face, self._is_search_due, None, False
        search = FaceSearch(image)
        if previous and not is_search_due:
            search.add_detection(Detection(0, *previous.bounding_square, previous.eyes_xy))
        if search.faces:
            landmarks = get_valid_landmarks(search.faces[0])
        elif is_search_due:
            landmarks = self._select_face(image, find_faces(image, detect_upright_faces(image.coarse)))
        else:  # without the fallback passes, which take most of the time in an empty scene
            search.add_detections(detect_upright_faces(image.coarse))
            landmarks = self._select_face(image, search.faces)
        self.face = landmarks[0]
        return landmarks

    def _select_face(self, image: LazyImage, candidates: list[FaceCandidate]) -> tuple[FaceLandmarks, MeshFit]:
        return select_face(candidates, image.coarse, self._selection)
