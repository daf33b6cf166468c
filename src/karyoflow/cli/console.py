"""What a process that runs one command sets up: logging, the error handler, garbage collection and threads."""

from __future__ import annotations

import atexit
import gc
import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from tqdm import tqdm

from karyoflow.errors import describe

_ALLOCATIONS_PER_SWEEP = 50_000
_SWITCH_INTERVAL_S = 0.0002


class _AboveProgressBars(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        label = "Warning: " if record.levelno >= logging.WARNING else ""
        tqdm.write(f"{time.strftime('%H:%M:%S')} {label}{record.getMessage()}", file=sys.stderr)


@contextmanager
def console(quiet: bool = False, debug: bool = False) -> Iterator[None]:
    """Log to standard error, and turn an exception into a message and exit status 1."""
    logger, handler = logging.getLogger("karyoflow"), _AboveProgressBars()
    logger.setLevel(logging.DEBUG if debug else logging.WARNING if quiet else logging.INFO)
    logger.addHandler(handler)
    # numba and matplotlib make many lasting objects. Sweeping them, while they load and again at exit,
    # would take a fifth of a small run.
    gc.set_threshold(_ALLOCATIONS_PER_SWEEP)
    atexit.register(gc.freeze)
    # A thread that is back from numpy would otherwise wait 5 ms, each time, for one that is running Python.
    sys.setswitchinterval(_SWITCH_INTERVAL_S)
    try:
        yield
    except Exception as error:
        if debug:
            raise
        print(f"Error: {describe(error)}", file=sys.stderr)
        raise SystemExit(1) from None
    finally:
        logger.removeHandler(handler)
