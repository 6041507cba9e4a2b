"""What a careful user writes today: stock Face Mesh in video mode on OpenCV's frames, keeping the sharpest eyes."""

import sys

import cv2
import mediapipe

capture, mesh = cv2.VideoCapture(sys.argv[1]), mediapipe.solutions.face_mesh.FaceMesh(static_image_mode=False)
best_sharpness, best_region = -1, None
while (bgr := capture.read()[1]) is not None:
    if faces := mesh.process(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)).multi_face_landmarks:
        (height, width), points = bgr.shape[:2], faces[0].landmark
        left, right, y = int(points[226].x * width), int(points[446].x * width), int(points[168].y * height)
        region = cv2.resize(bgr[max(y - (right - left) // 4, 0) : y + (right - left) // 4, left:right], (224, 112))
        if (sharpness := cv2.Laplacian(cv2.cvtColor(region, cv2.COLOR_BGR2GRAY), cv2.CV_16S).var()) > best_sharpness:
            best_sharpness, best_region = sharpness, region
cv2.imwrite(sys.argv[2], best_region)
