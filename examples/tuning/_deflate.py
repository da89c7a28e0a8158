"""One trial: how fast zlib compresses Python's own sources. Too weak a compression fails."""

import json
import sys
import time
import zlib
from pathlib import Path

STRATEGIES = {
    "default": zlib.Z_DEFAULT_STRATEGY,
    "filtered": zlib.Z_FILTERED,
    "huffman_only": zlib.Z_HUFFMAN_ONLY,
    "fixed": zlib.Z_FIXED,
}

config = json.loads(Path(sys.argv[1]).read_text())
sources = sorted(Path(json.__file__).parent.parent.glob("[a-d]*.py"))
text = b"".join(source.read_bytes() for source in sources)

started = time.process_time()
packer = zlib.compressobj(
    config["level"],
    wbits=config["window_bits"],
    memLevel=config["memory_level"],
    strategy=STRATEGIES[config["strategy"]],
)
packed = packer.compress(text) + packer.flush()
seconds = time.process_time() - started

if len(text) < config["least_ratio"] * len(packed):
    sys.exit(f"the ratio is below {config['least_ratio']}")
print(f"megabytes_per_s: {len(text) / seconds / 1e6:.1f}")
