"""XXH64 of many short rows of integers with many seeds at once, as Paddle's operator `hash` computes it.

The `xxhash` package takes one call for each hash, and a batch has about a million.
"""

import numpy as np

_PRIME_1 = np.uint64(0x9E3779B185EBCA87)
_PRIME_2 = np.uint64(0xC2B2AE3D27D4EB4F)
_PRIME_3 = np.uint64(0x165667B19E3779F9)
_PRIME_4 = np.uint64(0x85EBCA77C2B2AE63)
_PRIME_5 = np.uint64(0x27D4EB2F165667C5)
_STRIPE = 4  # words
_ROWS_AT_ONCE = 1024  # so that the arrays stay in the cache


def _rotated(x: np.ndarray, bits: int) -> np.ndarray:
    return (x << np.uint64(bits)) | (x >> np.uint64(64 - bits))


def _mixed(x: np.ndarray) -> np.ndarray:
    return _rotated(x, 31) * _PRIME_1


def _of_stripes(words: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    lanes = [seeds + _PRIME_1 + _PRIME_2, seeds + _PRIME_2, seeds, seeds - _PRIME_1]
    for at, word in enumerate(words):
        lanes[at % _STRIPE] = _mixed(lanes[at % _STRIPE] + word * _PRIME_2)
    state = _rotated(lanes[0], 1) + _rotated(lanes[1], 7) + _rotated(lanes[2], 12) + _rotated(lanes[3], 18)
    for lane in lanes:
        state = (state ^ _mixed(lane * _PRIME_2)) * _PRIME_1 + _PRIME_4
    return state


def _hashed(words: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """[length, rows, 1] and [seeds] -> [rows, seeds]"""
    num_striped = len(words) // _STRIPE * _STRIPE
    state = _of_stripes(words[:num_striped], seeds) if num_striped else seeds + _PRIME_5
    state = state + np.uint64(8 * len(words))
    for word in words[num_striped:]:
        state = _rotated(state ^ _mixed(word * _PRIME_2), 27) * _PRIME_1 + _PRIME_4
    state = (state ^ (state >> np.uint64(33))) * _PRIME_2
    state = (state ^ (state >> np.uint64(29))) * _PRIME_3
    return state ^ (state >> np.uint64(32))


def xxh64(rows: np.ndarray, num_seeds: int) -> np.ndarray:
    """Each of [rows, length] as little-endian int64, with the seeds from 0 on. Returns uint64 of [rows, seeds]."""
    words = rows.astype(np.int64).view(np.uint64).T[:, :, None]
    seeds = np.arange(num_seeds, dtype=np.uint64)
    hashes = np.empty((len(rows), num_seeds), np.uint64)
    for first in range(0, len(rows), _ROWS_AT_ONCE):
        hashes[first : first + _ROWS_AT_ONCE] = _hashed(words[:, first : first + _ROWS_AT_ONCE], seeds)
    return hashes
