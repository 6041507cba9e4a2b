"""What a careful user writes today: stock Face Mesh in static mode, OpenCV, and one process for each core."""

import multiprocessing
import os
import sys
from pathlib import Path

import cv2
import mediapipe
import numpy as np

SIZE = 112
EYES = {
    "L": [244, 190, 56, 28, 27, 29, 30, 247, 226, 25, 110, 24, 23, 22, 232, 233],
    "R": [464, 414, 286, 258, 257, 259, 260, 467, 446, 255, 339, 254, 253, 252, 452, 453],
}
raw, out = map(Path, sys.argv[1:])


def initialize_worker():
    global mesh
    cv2.setNumThreads(1)
    mesh = mediapipe.solutions.face_mesh.FaceMesh(static_image_mode=True)


def crop_image(path):
    bgr = cv2.imread(str(path))
    faces = mesh.process(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)).multi_face_landmarks
    if not faces:
        return
    points, size_wh = faces[0].landmark, bgr.shape[1::-1]
    centers = [
        np.mean([(points[index].x, points[index].y) for index in ids], axis=0) * size_wh for ids in EYES.values()
    ]
    half = np.linalg.norm(centers[1] - centers[0]) / 2
    (out / path.parent.name).mkdir(parents=True, exist_ok=True)
    for side, (x, y) in zip(EYES, centers, strict=True):
        region = bgr[max(int(y - half), 0) : int(y + half), max(int(x - half), 0) : int(x + half)]
        eye = cv2.resize(region, (SIZE, SIZE), interpolation=cv2.INTER_AREA)
        cv2.imwrite(str(out / path.parent.name / f"{path.name}.{side}.png"), cv2.flip(eye, 0) if side == "L" else eye)


if __name__ == "__main__":
    with multiprocessing.get_context("fork").Pool(os.cpu_count(), initialize_worker) as pool:
        pool.map(crop_image, sorted(raw.glob("*/*.*g")), chunksize=8)
