algorithm: ppo
models:
  actor: llama-3-8b # a preset, or the path of a config.json
  critic: llama-3-8b
  reward: llama-3-8b
batch:
  prompts: 512
  prompt_tokens: 1024
  response_tokens: 1024
  minibatches: 4
cluster:
  gpu: H100
  nodes: 2
  gpus_per_node: 8
