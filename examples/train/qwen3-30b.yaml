# Continued pretraining of a mixture of experts.
model: Qwen/Qwen3-30B-A3B
framework: megatron
dtype: bf16
batch: {global_batch: 512, seq_len: 4096}
tokens: 100B
cluster: {gpu: H100, nodes: 4}
