"""Array helpers that every stage shares: order-free randomness and blockwise work."""

import hashlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]


def scramble(keys: Array, *salt: object) -> Array:
    """One random 64-bit number per key, fixed by key and salt (the SplitMix64 finalizer)."""
    digest = hashlib.blake2b("\0".join(map(str, salt)).encode(), digest_size=8).digest()
    mixed = keys.astype(np.uint64)
    mixed += np.uint64(int.from_bytes(digest, "little"))
    for rows in blocks(len(mixed), 32_768):
        part = mixed[rows]
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
            part ^= part >> np.uint64(shift)
            part *= np.uint64(factor)
    return mixed


def uniform(keys: Array, *salt: object) -> Array:
    """`scramble`, as a number in [0, 1)."""
    return (scramble(keys, *salt) >> np.uint64(11)) * 2.0**-53


def sampled(unit: Array, rate: float) -> Array:
    """Whole units at this rate; a lower rate's sample lies within a higher one's."""
    return uniform(unit, "sample") < rate


def blocks(n: int, size: int) -> Iterator[slice]:
    """Consecutive slices that cover `n` rows."""
    return (slice(start, min(start + size, n)) for start in range(0, n, size))


def evenly_spaced(n: int, most: int) -> slice:
    """An evenly spaced selection of at most `most` of `n` rows."""
    return slice(0, n, max(1, -(-n // most)))
