# The ONNX reader against the onnx package's test cases, and plans run in their arenas beside ONNX Runtime.
packages=$CARGO_TARGET_DIR/python/onnx
[ -d "$packages/onnx" ] || pip install --quiet --target "$packages" onnx==1.24.0 onnxruntime==1.32.0 huggingface_hub
PYTHONPATH=$packages pytest tests/onnx
