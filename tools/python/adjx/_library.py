"""The C library. Importing this starts adjx, so all ranks must."""

import ctypes
import signal
import sys
from pathlib import Path
from types import TracebackType

from mpi4py import MPI

from . import Error

Handle = ctypes.c_uint64

# The values of ADJX_F64 and the rest, by NumPy's names.
TYPES = {
    "float64": 1, "float32": 2, "complex128": 3, "complex64": 4,
    "int8": 5, "int16": 6, "int32": 7, "int64": 8,
    "uint8": 9, "uint16": 10, "uint32": 11, "uint64": 12, "bool": 9,
}

library = ctypes.CDLL(str(Path(__file__).parent / "lib/libadjx_python.so"))
library.adjx_error_message.restype = ctypes.c_char_p
library.adjx_python_run.restype = ctypes.c_char_p
library.adjx_python_run.argtypes = (ctypes.c_void_p, ctypes.c_size_t, *3 * [ctypes.c_void_p])


def check(status: int) -> None:
    if status != 0:
        raise Error(library.adjx_error_message().decode(errors="replace"))


def is_differentiable(dtype: str) -> bool:
    return TYPES[dtype] <= TYPES["complex64"]


def _end_job_on_exceptions() -> None:
    report = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        report(kind, error, trace)
        sys.stdout.flush()
        sys.stderr.flush()
        if not MPI.Is_finalized():
            MPI.COMM_WORLD.Abort(1)

    sys.excepthook = hook


if not MPI.Is_initialized():
    raise ImportError("adjx needs MPI; call MPI.Init_thread before importing it")
if MPI.COMM_WORLD.size > 1:
    _end_job_on_exceptions()
check(library.adjx_init_counted(None))
if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
    library.adjx_python_catch_interrupts()
