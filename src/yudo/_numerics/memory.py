"""Keeping freed memory for reuse during a pass. Having the system clear it again for each block doubles the time."""

import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

#: glibc's M_TRIM_THRESHOLD and M_MMAP_THRESHOLD, the default of the second, and the most that it may be.
_TRIM, _MMAP, _USUAL, _MOST = -1, -3, 2**17, 2**25


@contextmanager
def reusing_memory() -> Iterator[None]:
    """glibc keeps blocks up to the size of the last large one that was freed, unless its thresholds were set.

    Dask does set one for its workers, to keep their memory low. That setting is back in force afterwards.
    """
    setting = os.environ.get("MALLOC_TRIM_THRESHOLD_", "")
    if not setting.isdigit() or platform.libc_ver()[0] != "glibc":
        np.empty(_MOST - 2**20, np.uint8)
        yield
        return
    import ctypes

    libc = ctypes.CDLL(None)
    libc.mallopt(_TRIM, 2 * _MOST), libc.mallopt(_MMAP, _MOST)
    try:
        yield
    finally:
        libc.mallopt(_TRIM, int(setting)), libc.mallopt(_MMAP, _USUAL), libc.malloc_trim(0)
