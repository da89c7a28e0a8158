# plansmith.torch.fit on many architectures, beside their own checkpointing.
OMP_NUM_THREADS=1 PYTHONPATH=bindings/python "$(scripts/torch-env)/bin/python" -m pytest tests/torch/architectures.py
