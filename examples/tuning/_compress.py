"""One trial, with its settings as flags: zlib's speed and ratio on Python's own sources."""

import argparse
import time
import zlib
from pathlib import Path

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--strategy", choices=["default", "filtered", "huffman_only"], required=True)
parser.add_argument("--level", type=int, default=6)
parser.add_argument("--window", type=int, default=15)
parser.add_argument("--memory", type=int, default=8)
flags = parser.parse_args()
strategy = getattr(zlib, f"Z_{flags.strategy.upper()}", zlib.Z_DEFAULT_STRATEGY)
sources = sorted(Path(argparse.__file__).parent.glob("[a-d]*.py"))
text = b"".join(source.read_bytes() for source in sources)

started = time.process_time()
packer = zlib.compressobj(flags.level, wbits=flags.window, memLevel=flags.memory, strategy=strategy)
packed = packer.compress(text) + packer.flush()
seconds = time.process_time() - started
print(f"megabytes_per_s: {len(text) / seconds / 1e6:.1f}  ratio: {len(text) / len(packed):.3f}")
