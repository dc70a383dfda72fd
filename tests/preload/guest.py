"""A Python program that never touches CUDA, for guest.sh to run with and without the preload."""

import ctypes
import os
import subprocess
from pathlib import Path

program = ctypes.CDLL(None)
print(program.abs(-3))
for name in ("cuInit", "cuGetProcAddress_v2", "curl_easy_init"):
    try:
        print(getattr(program, name).__name__)
    except AttributeError as error:
        print(error)

child = os.fork()
if child == 0:
    os._exit(program.abs(-7))
print(os.WEXITSTATUS(os.waitpid(child, 0)[1]))
print(subprocess.check_output(["echo", "spawned"]))

maps = Path("/proc/self/maps").read_text()
print("mapped:", [name for name in ("libcuda.", "libconcordia.") if name in maps])
