# The exported settings, read by verl's and AReaL's own parsers.
packages="$CARGO_TARGET_DIR/frameworks"
pip install --quiet --upgrade --target "$packages" hydra-core lark
pip install --quiet --upgrade --target "$packages" --no-deps verl==0.9.1 areal==1.0.4
PYTHONPATH="$packages" pytest tests/frameworks
