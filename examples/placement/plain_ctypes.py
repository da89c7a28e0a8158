"""Call the shared library with nothing but ctypes. Usage: plain_ctypes.py [LIBRARY]"""

import ctypes
import importlib.util
import json
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent


def installed_library() -> str:
    """The library inside the Python package, or else the one that the system's loader finds."""
    package = importlib.util.find_spec("plansmith")
    if package and package.origin:
        return str(next(Path(package.origin).parent.glob("_native/lib*")))
    return "libplansmith.1.dylib" if sys.platform == "darwin" else "libplansmith.so.1"


library = ctypes.CDLL(sys.argv[1] if len(sys.argv) > 1 else installed_library())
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
