// From a job to verl's settings.
#include <iostream>
#include <plansmith.hpp>

int main() try {
  using namespace plansmith::placement;
  const Job job = Job::parse(R"(
algorithm: grpo
models: {actor: qwen2.5-7b}
batch: {prompts: 64, samples_per_prompt: 8, prompt_tokens: 512, response_tokens: 1024}
cluster: {gpu: H100, nodes: 1}
)");
  plansmith::Control control;
  control.seconds = 60;
  const Answer answer = job.search(Target::verl, {}, control);
  std::cout << answer.step_time_s() << " s a step, with micro-batches of "
            << answer.call_estimate("actor_train").micro_batch << "\n"
            << answer.settings() << "\n";
} catch (const plansmith::Error &error) {
  std::cerr << "error: " << error.what() << "\n";
  return 1;
}
