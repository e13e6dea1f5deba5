"""All performance tuning of a worker process, which runs hundreds of threads.

No result depends on this module. Each function that `tune_interpreter` calls is independent.
"""

import ctypes
import gc
import sys
import threading
import time

GC_THRESHOLD = 20_000
SWITCH_INTERVAL_SECONDS = 0.0005
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8  # from glibc's malloc.h
MALLOC_ARENA_COUNT = 2
MMAP_THRESHOLD_BYTES = 8 * 2**20
TIME_SLICE_SECONDS = 0.05
REJECTION_DELAY_SECONDS = 0.005


def tune_interpreter() -> None:
    """Apply the process-wide garbage collector, GIL and allocator settings."""
    _freeze_objects_after_imports()
    _raise_gc_threshold()
    _shorten_switch_interval()
    _limit_malloc_arenas()
    _pin_mmap_threshold()


def _freeze_objects_after_imports() -> None:
    """Call `gc.freeze()` after new imports, so that collections skip their long-lived objects."""
    module_count = 0

    def freeze_if_imported(phase: str, _: object) -> None:
        nonlocal module_count
        if phase == "stop" and module_count != len(sys.modules):
            module_count = len(sys.modules)
            gc.freeze()

    gc.callbacks.append(freeze_if_imported)


def _raise_gc_threshold() -> None:
    """Collect less often: a run's items live until it ends, so most collections free nothing."""
    gc.set_threshold(GC_THRESHOLD)


def _shorten_switch_interval() -> None:
    """Reduce health check latency: each GIL acquisition waits one interval per busy thread."""
    sys.setswitchinterval(SWITCH_INTERVAL_SECONDS)


def _limit_malloc_arenas() -> None:
    """Limit fragmentation: glibc's default of eight arenas per core keeps growing under load."""
    _set_malloc_option(M_ARENA_MAX, MALLOC_ARENA_COUNT)


def _pin_mmap_threshold() -> None:
    """Fix the size above which blocks use mmap, which glibc otherwise raises dynamically.

    On the heap, the large blocks of a long prompt to `local` left 1 GB fragmented.
    """
    _set_malloc_option(M_MMAP_THRESHOLD, MMAP_THRESHOLD_BYTES)
    _set_malloc_option(M_TRIM_THRESHOLD, 2 * MMAP_THRESHOLD_BYTES)


def _set_malloc_option(option: int, value: int) -> None:
    """Call `mallopt`, if the C library has it."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(option, value)


class CpuGate:
    """A soft mutex that serializes the CPU-bound phase of requests.

    The GIL runs one thread at a time anyway, and each runnable thread adds latency to health
    checks. A waiting thread proceeds after a timeout that grows with the square of the number of
    active threads, so one slow request cannot block the others.
    """

    def __init__(self) -> None:
        self._entry_lock = threading.Lock()
        self._released = threading.Event()
        self._released.set()
        self._active_thread_ids: set[int] = set()
        self._latest_thread_id = 0
        self._rejection_lock = threading.Lock()

    def acquire(self) -> None:
        """Block until the latest holder releases the gate, or until the timeout."""
        with self._entry_lock:
            self._released.wait(TIME_SLICE_SECONDS * len(self._active_thread_ids) ** 2)
            self._released.clear()
            self._latest_thread_id = threading.get_ident()
            self._active_thread_ids.add(self._latest_thread_id)

    def throttle_rejection(self) -> None:
        """Delay a 503, so that clients that retry immediately cannot starve admitted requests."""
        self.release()
        with self._rejection_lock:
            time.sleep(REJECTION_DELAY_SECONDS)

    def release(self) -> None:
        """Release the gate if the current thread holds it."""
        self._active_thread_ids.discard(thread_id := threading.get_ident())
        if self._latest_thread_id == thread_id:
            self._released.set()
