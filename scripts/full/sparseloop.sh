# Published Sparseloop results, if SPARSELOOP_RESULTS lists checkouts that hold them.
if [ -z "${SPARSELOOP_RESULTS:-}" ]; then
  echo "skipped: SPARSELOOP_RESULTS lists no checkout"
  exit 0
fi
# shellcheck disable=SC2086
python scripts/full/sparseloop.py plansmith $SPARSELOOP_RESULTS
