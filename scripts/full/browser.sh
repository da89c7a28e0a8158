# A job's report in a real browser.
command -v chromium >/dev/null || { apt-get update -q && apt-get install -qy chromium; }
packages="$CARGO_TARGET_DIR/browser"
pip install --quiet --upgrade --target "$packages" playwright
PYTHONPATH="$packages" pytest tests/browser
