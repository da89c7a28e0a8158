"""Call the shared library with nothing but ctypes. Usage: plain_ctypes.py [LIBRARY]"""

import ctypes
import json
import os
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", HERE.parents[1] / "target"))
BUILT = (
    TARGET / "release" / ("libplansmith.dylib" if sys.platform == "darwin" else "libplansmith.so")
)

library = ctypes.CDLL(sys.argv[1] if len(sys.argv) > 1 else str(BUILT))
library.plansmith_version.restype = ctypes.c_char_p
library.plansmith_error_message.restype = ctypes.c_char_p

problem = (HERE / "ppo-8gpu.json").read_bytes()
result, error = ctypes.c_char_p(), ctypes.c_void_p()
if library.plansmith_place_json(problem, None, ctypes.byref(result), ctypes.byref(error)):
    message = library.plansmith_error_message(error).decode()
    library.plansmith_error_free(error)
    sys.exit(message)
answer = json.loads(result.value or b"")
library.plansmith_string_free(result)

print(f"Plansmith {library.plansmith_version().decode()}: {answer['status']}")
print(answer["makespan_us"], answer["plan"])
