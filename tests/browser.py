"""Looking at pages."""

import cv2
import numpy as np


def shows(canvas, colour):
    picture = cv2.imdecode(np.frombuffer(canvas.screenshot(), np.uint8), cv2.IMREAD_COLOR)
    return (np.abs(picture.astype(int) - colour).max(axis=2) < 30).sum() > 10
