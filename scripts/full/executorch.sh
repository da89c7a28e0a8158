# Programs that ExecuTorch lays out with our planner, run from their .pte.
python=$(scripts/torch-env)/bin/python
packages=$CARGO_TARGET_DIR/python/executorch
# Without their needs, since pip would fetch PyTorch again. This release goes with PyTorch 2.13.
[ -d "$packages/executorch" ] || "$python" -m pip install --quiet --target "$packages" --no-deps \
  executorch==1.4.1 torchao==0.18.0 flatbuffers ruamel.yaml tabulate pandas python-dateutil six pytz
export PYTHONPATH=bindings/python:$packages
"$python" -c "import executorch.runtime"
"$python" -m pytest -s tests/torch/test_memory_executorch.py
