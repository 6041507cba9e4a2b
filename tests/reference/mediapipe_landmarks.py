"""Prints stock Face Mesh's landmarks, in pixels, for each image named on stdin."""

import json
import sys

import cv2
import mediapipe

face_mesh = mediapipe.solutions.face_mesh.FaceMesh(static_image_mode=True)
for path in sys.stdin.read().splitlines():
    rgb = cv2.cvtColor(cv2.imread(path), cv2.COLOR_BGR2RGB)
    faces = face_mesh.process(rgb).multi_face_landmarks
    height, width = rgb.shape[:2]
    print(json.dumps(faces and [[point.x * width - 0.5, point.y * height - 0.5] for point in faces[0].landmark]))
