"""Imported once by the process that local workers are forked from, so that each starts at once and shares memory."""

import gc
import importlib
import os
import signal

# Ctrl-C reaches the whole process group, and it is the command's part to stop its workers.
signal.signal(signal.SIGINT, signal.SIG_IGN)
os.dup2(2, 1)
os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"))
gc.set_threshold(50_000)
for module in ("torch", "numba", "roomwise.workers"):
    importlib.import_module(module)
gc.freeze()
