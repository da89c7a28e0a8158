# The stand-in for ModelBasedTuner inside DeepSpeed's own Autotuner.
python=$(scripts/torch-env)/bin/python
packages=$CARGO_TARGET_DIR/python/deepspeed
if [ ! -d "$packages/deepspeed" ]; then
  # DeepSpeed comes without its needs, since pip would fetch PyTorch again.
  "$python" -m pip install --quiet --target "$packages" einops hjson msgpack ninja psutil py-cpuinfo pydantic tabulate
  "$python" -m pip install --quiet --target "$packages" --no-deps deepspeed
fi
export DS_ACCELERATOR=cpu PYTHONPATH=bindings/python:$packages
"$python" -c "import deepspeed.autotuning.autotuner"
"$python" -m pytest tests/torch/test_tuning_deepspeed.py
