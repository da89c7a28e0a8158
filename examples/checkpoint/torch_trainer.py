"""Trains a small Llama with the Hugging Face Trainer, within 4 MB of activations."""

import torch
from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments

from plansmith.torch.trainer import FitCallback

sizes = {"hidden_size": 64, "intermediate_size": 176, "num_attention_heads": 4}
model = LlamaForCausalLM(LlamaConfig(**sizes, num_hidden_layers=4, vocab_size=4096))
rows = [{"input_ids": tokens, "labels": tokens} for tokens in torch.randint(4096, (4, 128))]
arguments = TrainingArguments(
    "trained", per_device_train_batch_size=2, num_train_epochs=1, save_strategy="no", use_cpu=True
)

callback = FitCallback("4MB")
Trainer(model, arguments, train_dataset=rows, callbacks=[callback]).train()
plan = callback.plan
print(f"peak {plan.peak_memory_bytes / 1e6:.1f} MB; the loss is chunked: {plan.chunks_loss}")
