# The shapes of well-known models, as keys of a config.json over the defaults in classes.yaml.
llama-2-7b: {model_type: llama, num_hidden_layers: 32, hidden_size: 4096, num_attention_heads: 32, num_key_value_heads: 32, intermediate_size: 11008, vocab_size: 32000, max_position_embeddings: 4096}
llama-2-13b: {model_type: llama, num_hidden_layers: 40, hidden_size: 5120, num_attention_heads: 40, num_key_value_heads: 40, intermediate_size: 13824, vocab_size: 32000, max_position_embeddings: 4096}
llama-2-70b: {model_type: llama, num_hidden_layers: 80, hidden_size: 8192, num_attention_heads: 64, num_key_value_heads: 8, intermediate_size: 28672, vocab_size: 32000, max_position_embeddings: 4096}
llama-3-8b: &llama-3-8b {model_type: llama, num_hidden_layers: 32, hidden_size: 4096, num_attention_heads: 32, num_key_value_heads: 8, intermediate_size: 14336, vocab_size: 128256, max_position_embeddings: 8192}
llama-3-70b: &llama-3-70b {model_type: llama, num_hidden_layers: 80, hidden_size: 8192, num_attention_heads: 64, num_key_value_heads: 8, intermediate_size: 28672, vocab_size: 128256, max_position_embeddings: 8192}
llama-3.1-8b: &llama-3_1-8b {<<: *llama-3-8b, max_position_embeddings: 131072}
llama-3.1-70b: &llama-3_1-70b {<<: *llama-3-70b, max_position_embeddings: 131072}
llama-3.1-405b: {model_type: llama, num_hidden_layers: 126, hidden_size: 16384, num_attention_heads: 128, num_key_value_heads: 8, intermediate_size: 53248, vocab_size: 128256, max_position_embeddings: 131072}
llama-3.2-1b: {model_type: llama, num_hidden_layers: 16, hidden_size: 2048, num_attention_heads: 32, num_key_value_heads: 8, intermediate_size: 8192, vocab_size: 128256, tie_word_embeddings: true, max_position_embeddings: 131072}
llama-3.2-3b: {model_type: llama, num_hidden_layers: 28, hidden_size: 3072, num_attention_heads: 24, num_key_value_heads: 8, intermediate_size: 8192, vocab_size: 128256, tie_word_embeddings: true, max_position_embeddings: 131072}
llama-3.3-70b: *llama-3_1-70b
mistral-7b: {model_type: mistral, num_hidden_layers: 32, hidden_size: 4096, num_attention_heads: 32, num_key_value_heads: 8, intermediate_size: 14336, vocab_size: 32000, sliding_window: null, max_position_embeddings: 32768}
mixtral-8x7b: {model_type: mixtral, num_hidden_layers: 32, hidden_size: 4096, num_attention_heads: 32, num_key_value_heads: 8, intermediate_size: 14336, vocab_size: 32000, max_position_embeddings: 32768}
mixtral-8x22b: {model_type: mixtral, num_hidden_layers: 56, hidden_size: 6144, num_attention_heads: 48, num_key_value_heads: 8, intermediate_size: 16384, vocab_size: 32768, max_position_embeddings: 65536}
qwen2.5-0.5b: {model_type: qwen2, num_hidden_layers: 24, hidden_size: 896, num_attention_heads: 14, num_key_value_heads: 2, intermediate_size: 4864, vocab_size: 151936, tie_word_embeddings: true, max_position_embeddings: 32768}
qwen2.5-1.5b: &qwen2_5-1_5b {model_type: qwen2, num_hidden_layers: 28, hidden_size: 1536, num_attention_heads: 12, num_key_value_heads: 2, intermediate_size: 8960, vocab_size: 151936, tie_word_embeddings: true, max_position_embeddings: 131072}
qwen2.5-3b: {model_type: qwen2, num_hidden_layers: 36, hidden_size: 2048, num_attention_heads: 16, num_key_value_heads: 2, intermediate_size: 11008, vocab_size: 151936, tie_word_embeddings: true, max_position_embeddings: 32768}
qwen2.5-7b: &qwen2_5-7b {model_type: qwen2, num_hidden_layers: 28, hidden_size: 3584, num_attention_heads: 28, num_key_value_heads: 4, intermediate_size: 18944, vocab_size: 152064, max_position_embeddings: 131072}
qwen2.5-14b: &qwen2_5-14b {model_type: qwen2, num_hidden_layers: 48, hidden_size: 5120, num_attention_heads: 40, num_key_value_heads: 8, intermediate_size: 13824, vocab_size: 152064, max_position_embeddings: 131072}
qwen2.5-32b: &qwen2_5-32b {model_type: qwen2, num_hidden_layers: 64, hidden_size: 5120, num_attention_heads: 40, num_key_value_heads: 8, intermediate_size: 27648, vocab_size: 152064, max_position_embeddings: 131072}
qwen2.5-72b: {model_type: qwen2, num_hidden_layers: 80, hidden_size: 8192, num_attention_heads: 64, num_key_value_heads: 8, intermediate_size: 29568, vocab_size: 152064, max_position_embeddings: 131072}
qwen2-7b: *qwen2_5-7b
qwen2.5-math-1.5b: *qwen2_5-1_5b
qwen2.5-math-7b: *qwen2_5-7b
qwen2.5-coder-7b: *qwen2_5-7b
qwen2.5-coder-32b: *qwen2_5-32b
qwq-32b: *qwen2_5-32b
qwen3-0.6b: {model_type: qwen3, num_hidden_layers: 28, hidden_size: 1024, num_attention_heads: 16, num_key_value_heads: 8, intermediate_size: 3072, vocab_size: 151936, tie_word_embeddings: true, max_position_embeddings: 40960}
qwen3-1.7b: {model_type: qwen3, num_hidden_layers: 28, hidden_size: 2048, num_attention_heads: 16, num_key_value_heads: 8, intermediate_size: 6144, vocab_size: 151936, tie_word_embeddings: true, max_position_embeddings: 40960}
qwen3-4b: {model_type: qwen3, num_hidden_layers: 36, hidden_size: 2560, num_attention_heads: 32, num_key_value_heads: 8, intermediate_size: 9728, vocab_size: 151936, tie_word_embeddings: true, max_position_embeddings: 40960}
qwen3-8b: {model_type: qwen3, num_hidden_layers: 36, hidden_size: 4096, num_attention_heads: 32, num_key_value_heads: 8, intermediate_size: 12288, vocab_size: 151936, max_position_embeddings: 40960}
qwen3-14b: {model_type: qwen3, num_hidden_layers: 40, hidden_size: 5120, num_attention_heads: 40, num_key_value_heads: 8, intermediate_size: 17408, vocab_size: 151936, max_position_embeddings: 40960}
qwen3-32b: {model_type: qwen3, num_hidden_layers: 64, hidden_size: 5120, num_attention_heads: 64, num_key_value_heads: 8, intermediate_size: 25600, vocab_size: 151936, max_position_embeddings: 40960}
qwen3-30b-a3b: &qwen3-30b-a3b {model_type: qwen3_moe, num_hidden_layers: 48, hidden_size: 2048, num_attention_heads: 32, num_key_value_heads: 4, intermediate_size: 6144, vocab_size: 151936, head_dim: 128, num_experts: 128, num_experts_per_tok: 8, moe_intermediate_size: 768, max_position_embeddings: 40960}
qwen3-235b-a22b: {model_type: qwen3_moe, num_hidden_layers: 94, hidden_size: 4096, num_attention_heads: 64, num_key_value_heads: 4, intermediate_size: 12288, vocab_size: 151936, head_dim: 128, num_experts: 128, num_experts_per_tok: 8, moe_intermediate_size: 1536, max_position_embeddings: 40960}
qwen3-coder-30b-a3b: {<<: *qwen3-30b-a3b, max_position_embeddings: 262144}
qwen3-coder-480b-a35b: {model_type: qwen3_moe, num_hidden_layers: 62, hidden_size: 6144, num_attention_heads: 96, num_key_value_heads: 8, intermediate_size: 8192, vocab_size: 151936, head_dim: 128, num_experts: 160, num_experts_per_tok: 8, moe_intermediate_size: 2560, max_position_embeddings: 262144}
qwen3-next-80b-a3b: {model_type: qwen3_next, max_position_embeddings: 262144}
qwen3.5-0.8b: {model_type: qwen3_5, num_hidden_layers: 24, hidden_size: 1024, num_attention_heads: 8, num_key_value_heads: 2, intermediate_size: 3584, vocab_size: 248320, linear_num_value_heads: 16, tie_word_embeddings: true, mtp_num_hidden_layers: 1, max_position_embeddings: 262144}
qwen3.5-2b: {model_type: qwen3_5, num_hidden_layers: 24, hidden_size: 2048, num_attention_heads: 8, num_key_value_heads: 2, intermediate_size: 6144, vocab_size: 248320, linear_num_value_heads: 16, tie_word_embeddings: true, mtp_num_hidden_layers: 1, max_position_embeddings: 262144}
qwen3.5-4b: {model_type: qwen3_5, num_hidden_layers: 32, hidden_size: 2560, num_attention_heads: 16, num_key_value_heads: 4, intermediate_size: 9216, vocab_size: 248320, linear_num_value_heads: 32, tie_word_embeddings: true, mtp_num_hidden_layers: 1, max_position_embeddings: 262144}
qwen3.5-9b: {model_type: qwen3_5, num_hidden_layers: 32, hidden_size: 4096, num_attention_heads: 16, num_key_value_heads: 4, intermediate_size: 12288, vocab_size: 248320, linear_num_value_heads: 32, mtp_num_hidden_layers: 1, max_position_embeddings: 262144}
qwen3.5-27b: {model_type: qwen3_5, num_hidden_layers: 64, hidden_size: 5120, num_attention_heads: 24, num_key_value_heads: 4, intermediate_size: 17408, vocab_size: 248320, linear_num_value_heads: 48, mtp_num_hidden_layers: 1, max_position_embeddings: 262144}
qwen3.5-35b-a3b: {model_type: qwen3_5_moe, num_hidden_layers: 40, hidden_size: 2048, num_attention_heads: 16, num_key_value_heads: 2, vocab_size: 248320, linear_num_value_heads: 32, num_experts: 256, num_experts_per_tok: 8, moe_intermediate_size: 512, shared_expert_intermediate_size: 512, mtp_num_hidden_layers: 1, max_position_embeddings: 262144}
qwen3.5-122b-a10b: {model_type: qwen3_5_moe, num_hidden_layers: 48, hidden_size: 3072, num_attention_heads: 32, num_key_value_heads: 2, vocab_size: 248320, linear_num_value_heads: 64, num_experts: 256, num_experts_per_tok: 8, moe_intermediate_size: 1024, shared_expert_intermediate_size: 1024, mtp_num_hidden_layers: 1, max_position_embeddings: 262144}
qwen3.5-397b-a17b: {model_type: qwen3_5_moe, num_hidden_layers: 60, hidden_size: 4096, num_attention_heads: 32, num_key_value_heads: 2, vocab_size: 248320, linear_num_value_heads: 64, num_experts: 512, num_experts_per_tok: 10, moe_intermediate_size: 1024, shared_expert_intermediate_size: 1024, mtp_num_hidden_layers: 1, max_position_embeddings: 262144}
deepseek-r1-distill-qwen-1.5b: {<<: *qwen2_5-1_5b, tie_word_embeddings: false}
deepseek-r1-distill-qwen-7b: *qwen2_5-7b
deepseek-r1-distill-qwen-14b: *qwen2_5-14b
deepseek-r1-distill-qwen-32b: *qwen2_5-32b
deepseek-r1-distill-llama-8b: *llama-3_1-8b
deepseek-r1-distill-llama-70b: *llama-3_1-70b
deepseek-v3: &deepseek-v3 {model_type: deepseek_v3, max_position_embeddings: 163840}
deepseek-v3.1: *deepseek-v3
deepseek-r1: *deepseek-v3
deepseek-v3.2: {model_type: deepseek_v32, max_position_embeddings: 163840}
kimi-k2: {model_type: kimi_k2, num_attention_heads: 64, num_experts: 384, first_k_dense_replace: 1, vocab_size: 163840, num_nextn_predict_layers: 0, max_position_embeddings: 131072}
gpt-oss-20b: {model_type: gpt_oss, num_hidden_layers: 24, num_experts: 32, max_position_embeddings: 131072}
gpt-oss-120b: {model_type: gpt_oss, max_position_embeddings: 131072}
