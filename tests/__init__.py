import os

# As the command sets it, and before numpy is loaded: idle threads would spin on the other tests' cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")
