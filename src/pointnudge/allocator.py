"""Keeping freed memory for the next pass through a network, which would otherwise spend much time on page faults."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4  # from glibc's malloc.h


def keep_freed_memory() -> bool:
    """Have glibc reuse large blocks, and say whether it will. This affects the whole process, so call it in ours only.

    Setting either threshold stops glibc from adapting both, so trimming is set only once large blocks are kept.
    """
    if platform.libc_ver()[0] != "glibc":
        return False
    mallopt = ctypes.CDLL(None).mallopt
    # Older versions refuse a threshold above 32 MiB. Allowing no mapped blocks at all has the same effect.
    return bool((mallopt(_MMAP_THRESHOLD, 2**28) or mallopt(_MMAP_MAX, 0)) and mallopt(_TRIM_THRESHOLD, 2**30))
