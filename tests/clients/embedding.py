"""A stand-in for an embedding model: texts that share words get vectors that are close."""

import hashlib
import math

DIMENSIONS = 128


def embed(text):
    vector = [0.0] * DIMENSIONS
    for word in text.lower().replace("?", "").split():
        vector[hashlib.sha256(word.encode()).digest()[0] % DIMENSIONS] += 1.0
    length = math.hypot(*vector)
    return [part / length for part in vector]
