// The best layouts for fine-tuning a 70B model with LoRA, and DeepSpeed's config for the first.
#include <iostream>
#include <plansmith.hpp>

int main() {
  const auto job = plansmith::train::Job::parse(R"(
model: llama-3.1-70b
framework: deepspeed
lora_rank: 16
batch: {global_batch: 64, seq_len: 4096}
cluster: {gpu: H100, nodes: 1})");
  const plansmith::Report found = job.search(R"({"plans": 3})");
  for (std::size_t rank = 0; rank < found.length("/plans"); ++rank) {
    const std::string plan = "/plans/" + std::to_string(rank);
    std::cout << found.f64(plan + "/step_time_s") << " s: tp " << found.u64(plan + "/layout/tp") << ", "
              << found.text(plan + "/description") << '\n';
  }
  std::cout << found.text("/settings") << '\n';
}
