// Models, training jobs and reports through the C++ layer.
#include <plansmith.hpp>

#include "check.h"

int main() {
  const plansmith::Report sizes = plansmith::llm::load_sizes("qwen3-30b-a3b");
  CHECK(sizes.u64("/cache_bytes") == 3ull << 30 && sizes.text("/model_type") == "qwen3_moe");
  CHECK(plansmith::llm::parse_sizes(R"({"model_type": "llama"})", 1).u64("/cache_bytes") ==
        32 * 2 * 4096 * 2);
  CHECK(!sizes.has("/nothing") && plansmith::Report::parse(sizes.json()).length("/layers") == 1);

  const auto job = plansmith::train::Job::parse(
      "model: qwen2.5-0.5b\nbatch: {global_batch: 16, seq_len: 2048}\ncluster: {gpu: H100, nodes: 1}");
  const plansmith::Report found = job.search(R"({"plans": 2})");
  CHECK(found.text("/status") == "optimal" && found.length("/plans") == 2);
  CHECK(job.tuning().f64("/prior/0") == found.f64("/step_time_s"));
  CHECK(job.sweep().u64("/fewest_nodes") == 1);
  CHECK(job.to_html().find("--micro-batch-size") != std::string::npos);
  bool refused = false;
  try {
    job.search(R"({"plan": 2})");
  } catch (const plansmith::Error &) {
    refused = true;
  }
  CHECK(refused);
}
