version: 1
algorithm: grpo
models:
  actor: qwen2.5-7b
  ref: none
batch: {prompts: 64, samples_per_prompt: 4, prompt_tokens: 256, response_tokens: 256}
cluster: {gpu: H100, nodes: 1, gpus_per_node: 4}
