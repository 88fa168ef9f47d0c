"""A stand-in for an embedding model: texts that share words get vectors that are close."""

import math
import zlib

DIMENSIONS = 128


def embed(text):
    vector = [0.0] * DIMENSIONS
    for word in text.lower().replace("?", "").split():
        vector[zlib.crc32(word.encode()) % DIMENSIONS] += 1.0
    length = math.hypot(*vector)
    return [part / length for part in vector]
