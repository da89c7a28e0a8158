version: 1
model: qwen2.5-0.5b
framework: megatron
dtype: bf16
lora_rank: 0
mtp_depth: 0
batch: {global_batch: 16, seq_len: 2048}
tokens: 1B
cluster: {gpu: H100, nodes: 1, gpus_per_node: 2}
layout: {pp: 1, recompute: none}
current: {tp: 2, micro_batch: 2}
