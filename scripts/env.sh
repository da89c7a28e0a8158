# Sourced by the other scripts: enters the repository's root and its Python environment, which it
# makes on first use.
cd "$(dirname "${BASH_SOURCE[0]}")/.."
if ! cmp -s scripts/requirements.txt .venv/requirements.txt; then
  python3 -m venv .venv
  .venv/bin/pip install --quiet --requirement scripts/requirements.txt
  cp scripts/requirements.txt .venv/
fi
source .venv/bin/activate
export CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-$PWD/target}"
