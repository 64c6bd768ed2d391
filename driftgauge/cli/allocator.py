"""glibc's defaults give each freed megabyte back to the kernel, which must then fault it in again."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def reuse_freed_memory() -> None:
    """Call it before any thread starts. With one heap, what one thread has freed serves the others."""
    if platform.libc_ver()[0] == "glibc":
        set_option = ctypes.CDLL(None).mallopt
        set_option(_M_MMAP_THRESHOLD, 8 * 2**20)
        set_option(_M_TRIM_THRESHOLD, 32 * 2**20)
        set_option(_M_ARENA_MAX, 1)
