# The exported settings, under the frameworks' own parsers and validation. No registry has NeMo-RL or
# Megatron-LM's arguments: NEMO_RL and MEGATRON_LM name their checkouts, and without them those tests are skipped.
python=$(scripts/torch-env)/bin/python
packages=$CARGO_TARGET_DIR/python/frameworks
if [ ! -d "$packages/verl" ]; then
  "$python" -m pip install --quiet --target "$packages" cloudpickle codetiming colorama datasets einops hjson "huggingface_hub<2" hydra-core \
    importlib_metadata lark msgpack ninja numba orjson py-cpuinfo pydantic pyvers ray six tensorboard triton
  # These come without their needs, since pip would fetch PyTorch again.
  "$python" -m pip install --quiet --target "$packages" --no-deps areal==1.0.4 attn-gym==0.0.17 deepspeed==0.20.4 \
    realhf==0.3.0 spmd_types==0.3.1 tensordict torch_checkpointing==0.1.1 torch_remat==0.2.2 torchtitan==0.4.0 verl==0.9.1
fi
DS_ACCELERATOR=cpu PYTHONPATH=bindings/python:$packages "$python" -m pytest tests/frameworks
