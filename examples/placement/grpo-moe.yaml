algorithm: grpo
framework: verl
models:
  actor: Qwen/Qwen3-30B-A3B
batch:
  prompts: 256
  samples_per_prompt: 16
  prompt_tokens: 256
  response_tokens: 6000
  max_response_tokens: 20480
  minibatches: 4
cluster: {gpu: H100, nodes: 8}
