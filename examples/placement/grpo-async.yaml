algorithm: grpo
lag: 1 # generation may use weights that are one step old
models:
  actor: qwen3-30b-a3b
  ref: {config: qwen3-30b-a3b, offload: true}
batch: {prompts: 256, samples_per_prompt: 8, prompt_tokens: 512, response_tokens: 4096, minibatches: 4}
cluster: {gpu: H100, nodes: 8, gpus_per_node: 8, network_gbps: 3200}
