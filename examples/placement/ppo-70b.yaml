algorithm: ppo
models:
  actor: llama-3-70b
  critic: llama-3-70b
  reward: llama-3-70b
batch:
  prompts: 8192
  prompt_tokens: 1024
  response_tokens: 1024
  minibatches: 4
cluster:
  gpu: H100
  nodes: 128
  gpus_per_node: 8
