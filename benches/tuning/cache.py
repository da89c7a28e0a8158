"""The peers' runs take minutes, so a benchmark may keep them in a file."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any


class Cache:
    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._runs = json.loads(path.read_text()) if path and path.exists() else {}
        self.was_used = False

    def get(self, key: str, run: Callable[[], Any]) -> Any:
        if key in self._runs:
            self.was_used = True
        else:
            self._runs[key] = run()
            if self._path:
                self._path.write_text(json.dumps(self._runs))
        return self._runs[key]
