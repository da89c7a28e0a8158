# The tuner and the mapper's sweeps on a local Ray, with workers killed midway.
packages=$CARGO_TARGET_DIR/python/ray
[ -d "$packages/ray" ] || pip install --quiet --target "$packages" ray==2.61.0
PYTHONPATH=$packages pytest tests/python/test_tuning_ray.py
