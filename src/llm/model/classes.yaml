# What each model_type takes for a key that its file leaves out, as of transformers 5.17.
# gated_mlp, learned_positions, one_block_a_layer and needs_layer_types say what its code fixes.
llama: &llama {num_hidden_layers: 32, hidden_size: 4096, num_attention_heads: 32, intermediate_size: 11008, vocab_size: 32000}
mistral: &mistral {num_hidden_layers: 32, hidden_size: 4096, num_attention_heads: 32, num_key_value_heads: 8, intermediate_size: 14336, vocab_size: 32000, sliding_window: 4096}
ministral: *mistral
ministral3: {num_hidden_layers: 34, hidden_size: 4096, num_attention_heads: 32, num_key_value_heads: 8, intermediate_size: 14336, vocab_size: 131072, head_dim: 128}
mixtral: {num_hidden_layers: 32, hidden_size: 4096, num_attention_heads: 32, num_key_value_heads: 8, intermediate_size: 14336, vocab_size: 32000, num_experts: 8, num_experts_per_tok: 2}
llama4: {num_hidden_layers: 48, hidden_size: 5120, num_attention_heads: 40, num_key_value_heads: 8, intermediate_size: 8192, vocab_size: 202048, head_dim: 128, intermediate_size_mlp: 16384, num_experts: 16, num_experts_per_tok: 1, n_shared_experts: 1, attention_chunk_size: 8192, no_rope_layer_interval: 4}
qwen2: &qwen2 {num_hidden_layers: 32, hidden_size: 4096, num_attention_heads: 32, num_key_value_heads: 32, intermediate_size: 22016, vocab_size: 151936, use_sliding_window: false, sliding_window: 4096, max_window_layers: 28}
mimo: *qwen2
qwen2_vl: &qwen2_vl {num_hidden_layers: 80, hidden_size: 8192, num_attention_heads: 64, num_key_value_heads: 8, intermediate_size: 29568, vocab_size: 152064, use_sliding_window: false, sliding_window: 4096, max_window_layers: 80}
qwen2_5_vl: *qwen2_vl
qwen2_moe: {num_hidden_layers: 24, hidden_size: 2048, num_attention_heads: 16, num_key_value_heads: 16, intermediate_size: 5632, vocab_size: 151936, use_sliding_window: false, num_experts: 60, num_experts_per_tok: 4, moe_intermediate_size: 1408, shared_expert_intermediate_size: 5632}
qwen3: &qwen3 {num_hidden_layers: 32, hidden_size: 4096, num_attention_heads: 32, num_key_value_heads: 32, intermediate_size: 22016, vocab_size: 151936, head_dim: 128, use_sliding_window: false, sliding_window: 4096, max_window_layers: 28}
qwen3_vl: *qwen3
qwen3_moe: {num_hidden_layers: 24, hidden_size: 2048, num_attention_heads: 32, num_key_value_heads: 4, intermediate_size: 6144, vocab_size: 151936, use_sliding_window: false, sliding_window: 4096, num_experts: 128, num_experts_per_tok: 8, moe_intermediate_size: 768}
qwen3_vl_moe: {num_hidden_layers: 24, hidden_size: 2048, num_attention_heads: 16, num_key_value_heads: 16, intermediate_size: 5632, vocab_size: 151936, num_experts: 60, num_experts_per_tok: 4, moe_intermediate_size: 1408}
qwen3_next: {num_hidden_layers: 48, hidden_size: 2048, num_attention_heads: 16, num_key_value_heads: 2, intermediate_size: 5632, vocab_size: 151936, head_dim: 256, attn_output_gate: true, full_attention_interval: 4, linear_key_head_dim: 128, linear_value_head_dim: 128, linear_num_key_heads: 16, linear_num_value_heads: 32, num_experts: 512, num_experts_per_tok: 10, moe_intermediate_size: 512, shared_expert_intermediate_size: 512}
qwen3_5: {num_hidden_layers: 32, hidden_size: 4096, num_attention_heads: 16, num_key_value_heads: 4, intermediate_size: 12288, vocab_size: 248320, head_dim: 256, attn_output_gate: true, full_attention_interval: 4, linear_key_head_dim: 128, linear_value_head_dim: 128, linear_num_key_heads: 16, linear_num_value_heads: 32}
qwen3_5_moe: {num_hidden_layers: 40, hidden_size: 2048, num_attention_heads: 16, num_key_value_heads: 2, vocab_size: 248320, head_dim: 256, attn_output_gate: true, full_attention_interval: 4, linear_key_head_dim: 128, linear_value_head_dim: 128, linear_num_key_heads: 16, linear_num_value_heads: 32, num_experts: 256, num_experts_per_tok: 8, moe_intermediate_size: 512, shared_expert_intermediate_size: 512}
deepseek_v2: {num_hidden_layers: 32, hidden_size: 4096, num_attention_heads: 32, intermediate_size: 11008, vocab_size: 102400, kv_lora_rank: 512, q_lora_rank: 1536, qk_rope_head_dim: 64, qk_nope_head_dim: 128, v_head_dim: 128, num_experts: 64, moe_intermediate_size: 1407, n_shared_experts: 2}
deepseek_v3: &deepseek_v3 {num_hidden_layers: 61, hidden_size: 7168, num_attention_heads: 128, intermediate_size: 18432, vocab_size: 129280, kv_lora_rank: 512, q_lora_rank: 1536, qk_rope_head_dim: 64, qk_nope_head_dim: 128, v_head_dim: 128, num_experts: 256, num_experts_per_tok: 8, moe_intermediate_size: 2048, n_shared_experts: 1, first_k_dense_replace: 3, num_nextn_predict_layers: 1}
kimi_k2: *deepseek_v3
deepseek_v32: {<<: *deepseek_v3, index_topk: 2048, index_head_dim: 128, index_n_heads: 64}
deepseek_v4: {num_hidden_layers: 43, hidden_size: 4096, num_attention_heads: 64, num_key_value_heads: 1, vocab_size: 129280, head_dim: 512, q_lora_rank: 1024, o_lora_rank: 1024, o_groups: 8, qk_rope_head_dim: 64, sliding_window: 128, needs_layer_types: true, index_topk: 512, index_head_dim: 128, index_n_heads: 64, num_experts: 256, num_experts_per_tok: 6, moe_intermediate_size: 2048, n_shared_experts: 1, num_nextn_predict_layers: 1}
glm4: &glm4 {num_hidden_layers: 40, hidden_size: 4096, num_attention_heads: 32, num_key_value_heads: 2, intermediate_size: 13696, vocab_size: 151552, head_dim: 128}
glm: *glm4
glm4_moe: &glm4_moe {num_hidden_layers: 46, hidden_size: 4096, num_attention_heads: 96, num_key_value_heads: 8, intermediate_size: 10944, vocab_size: 151552, num_experts: 128, num_experts_per_tok: 8, moe_intermediate_size: 1408, n_shared_experts: 1, first_k_dense_replace: 1, num_nextn_predict_layers: 1}
glm4v_moe: *glm4_moe
glm4_moe_lite: {num_hidden_layers: 47, hidden_size: 2048, num_attention_heads: 20, intermediate_size: 10240, vocab_size: 154880, kv_lora_rank: 512, q_lora_rank: 768, qk_rope_head_dim: 64, qk_nope_head_dim: 192, v_head_dim: 256, num_experts: 64, num_experts_per_tok: 4, moe_intermediate_size: 1536, n_shared_experts: 1, first_k_dense_replace: 1}
glm_moe_dsa: {num_hidden_layers: 78, hidden_size: 6144, num_attention_heads: 64, intermediate_size: 12288, vocab_size: 154880, kv_lora_rank: 512, q_lora_rank: 2048, qk_rope_head_dim: 64, qk_nope_head_dim: 192, v_head_dim: 256, index_topk: 2048, index_head_dim: 128, index_n_heads: 32, num_experts: 256, num_experts_per_tok: 8, moe_intermediate_size: 2048, n_shared_experts: 1, first_k_dense_replace: 3}
gpt_oss: {num_hidden_layers: 36, hidden_size: 2880, num_attention_heads: 64, num_key_value_heads: 8, intermediate_size: 2880, vocab_size: 201088, head_dim: 64, sliding_window: 128, sliding_window_pattern: 2, num_experts: 128, num_experts_per_tok: 4}
gemma: {num_hidden_layers: 28, hidden_size: 3072, num_attention_heads: 16, num_key_value_heads: 16, intermediate_size: 24576, vocab_size: 256000, head_dim: 256, tie_word_embeddings: true}
gemma2: {num_hidden_layers: 26, hidden_size: 2304, num_attention_heads: 8, num_key_value_heads: 4, intermediate_size: 9216, vocab_size: 256000, head_dim: 256, sliding_window: 4096, sliding_window_pattern: 2, tie_word_embeddings: true}
gemma3: {num_hidden_layers: 26, hidden_size: 2304, num_attention_heads: 8, num_key_value_heads: 4, intermediate_size: 9216, vocab_size: 262208, head_dim: 256, sliding_window: 4096, sliding_window_pattern: 6, tie_word_embeddings: true}
gemma4: {num_hidden_layers: 30, hidden_size: 2304, num_attention_heads: 8, num_key_value_heads: 4, intermediate_size: 9216, vocab_size: 262144, head_dim: 256, global_head_dim: 512, sliding_window: 512, sliding_window_pattern: 6, hidden_size_per_layer_input: 256, vocab_size_per_layer_input: 262144, enable_moe_block: false, tie_word_embeddings: true}
mimo_v2_flash: {num_hidden_layers: 48, hidden_size: 4096, num_attention_heads: 64, num_key_value_heads: 4, intermediate_size: 16384, vocab_size: 152576, head_dim: 192, v_head_dim: 128, swa_num_key_value_heads: 8, sliding_window: 128, needs_layer_types: true, num_experts: 256, num_experts_per_tok: 8, moe_intermediate_size: 2048, first_k_dense_replace: 1}
minimax_m2: {num_hidden_layers: 62, hidden_size: 3072, num_attention_heads: 48, num_key_value_heads: 8, intermediate_size: 1536, vocab_size: 200064, head_dim: 128, num_experts: 256, num_experts_per_tok: 8}
nemotron_h: {hidden_size: 4096, num_attention_heads: 32, num_key_value_heads: 8, intermediate_size: 21504, vocab_size: 131072, head_dim: 128, one_block_a_layer: true, gated_mlp: false, ssm_state_size: 128, mamba_num_heads: 128, mamba_head_dim: 64, n_groups: 8, num_experts: 8, num_experts_per_tok: 2, moe_intermediate_size: 7688, moe_shared_expert_intermediate_size: 7688, mtp_layers_block_type: [attention, moe]}
nemotron-nas: {num_hidden_layers: 32, hidden_size: 4096, num_attention_heads: 32, intermediate_size: 11008, vocab_size: 32000}
nemotron: {num_hidden_layers: 32, hidden_size: 6144, num_attention_heads: 48, intermediate_size: 24576, vocab_size: 256000, gated_mlp: false}
seed_oss: {num_hidden_layers: 64, hidden_size: 4096, num_attention_heads: 80, num_key_value_heads: 8, intermediate_size: 27648, vocab_size: 155136, head_dim: 128}
olmo: &olmo {num_hidden_layers: 32, hidden_size: 4096, num_attention_heads: 32, intermediate_size: 11008, vocab_size: 50304}
olmo2: *olmo
olmo3: {<<: *olmo, sliding_window: 4096, sliding_window_pattern: 4}
olmoe: {num_hidden_layers: 16, hidden_size: 2048, num_attention_heads: 16, intermediate_size: 2048, vocab_size: 50304, num_experts: 64, num_experts_per_tok: 8}
granite: *llama
granitemoe: {<<: *llama, num_experts: 8, num_experts_per_tok: 2}
internlm2: {num_hidden_layers: 32, hidden_size: 4096, num_attention_heads: 32, intermediate_size: 11008, vocab_size: 103168}
smollm3: {num_hidden_layers: 36, hidden_size: 2048, num_attention_heads: 16, num_key_value_heads: 4, intermediate_size: 11008, vocab_size: 128256, use_sliding_window: false, tie_word_embeddings: true}
stablelm: {num_hidden_layers: 32, hidden_size: 2560, num_attention_heads: 32, num_key_value_heads: 32, intermediate_size: 6912, vocab_size: 50304}
phi: {num_hidden_layers: 24, hidden_size: 2048, num_attention_heads: 32, intermediate_size: 8192, vocab_size: 51200, gated_mlp: false}
phi3: {num_hidden_layers: 32, hidden_size: 3072, num_attention_heads: 32, intermediate_size: 8192, vocab_size: 32064}
phimoe: {num_hidden_layers: 32, hidden_size: 4096, num_attention_heads: 32, num_key_value_heads: 8, intermediate_size: 6400, vocab_size: 32064, num_experts: 16, num_experts_per_tok: 2}
starcoder2: {num_hidden_layers: 30, hidden_size: 3072, num_attention_heads: 24, num_key_value_heads: 2, intermediate_size: 12288, vocab_size: 49152, gated_mlp: false, tie_word_embeddings: true}
gpt2: {num_hidden_layers: 12, hidden_size: 768, num_attention_heads: 12, vocab_size: 50257, n_positions: 1024, learned_positions: true, gated_mlp: false, tie_word_embeddings: true}
gpt_neox: {num_hidden_layers: 44, hidden_size: 6144, num_attention_heads: 64, intermediate_size: 24576, vocab_size: 50432, gated_mlp: false}
gptj: {num_hidden_layers: 28, hidden_size: 4096, num_attention_heads: 16, vocab_size: 50400, gated_mlp: false}
opt: {num_hidden_layers: 12, hidden_size: 768, num_attention_heads: 12, intermediate_size: 3072, vocab_size: 50272, max_position_embeddings: 2048, learned_positions: true, gated_mlp: false, tie_word_embeddings: true}
bloom: {num_hidden_layers: 2, hidden_size: 64, num_attention_heads: 8, vocab_size: 250880, gated_mlp: false, tie_word_embeddings: true}
