# Estimates of random components against a real Accelergy, if there is one on the PATH.
if ! command -v accelergy >/dev/null; then
  echo "skipped: there is no accelergy on the PATH"
  exit 0
fi
python scripts/full/accelergy.py plansmith "${ACCELERGY_SEED:-$RANDOM}"
