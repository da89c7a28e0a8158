// Jobs and estimates through the C++ layer, and their one-call forms.
#include <cmath>
#include <plansmith.hpp>

#include "check.h"

using namespace plansmith::placement;

static const char *const kJob = R"(
algorithm: dpo
models: {actor: qwen2.5-1.5b}
batch: {prompts: 16, prompt_tokens: 256, response_tokens: 256}
cluster: {gpu: A100, nodes: 2, gpus_per_node: 2}
)";

int main() {
  plansmith::Control control;
  control.seconds = INFINITY;
  control.evaluations = 2000;
  const Job job = Job::parse(kJob);
  const Answer answer = job.search(Target::none, {}, control);
  const Solution solution = answer.solution();
  CHECK(answer.score().makespan_us() == solution.makespan_us());
  CHECK(answer.problem().score(solution.plan()).makespan_us() == solution.makespan_us());
  CHECK(answer.call_estimate("actor_train").time_s <= answer.step_time_s());
  CHECK(answer.speedup_over_all_gpus() >= 1 && std::isnan(answer.speedup_over_current()));
  CHECK(answer.settings().empty() && answer.to_html().find("<svg") != std::string::npos);

  Plan crowded;
  for (const char *call : {"ref_inf", "actor_train"}) crowded.set(call, {0}, 1, 1, 1);
  CHECK(job.with_current(crowded).search(Target::none, {}, control).speedup_over_current() > 1);

  const Sweep sweep = job.sweep(Target::realhf, control);
  CHECK(sweep.fewest_nodes() == 1 && sweep.sizes().size() == 2);
  CHECK(sweep.sizes()[1].tokens_per_s > sweep.sizes()[0].tokens_per_s);

  try {
    job.search(Target::verl);
    CHECK(false);
  } catch (const plansmith::Error &error) {
    CHECK(std::string(error.what()).find("verl") != std::string::npos);
  }

  const std::string one_call = plansmith::detail::with_control(control, [](const plansmith_control *running) {
    return plansmith::detail::text(plansmith_place_json, kJob, running);
  });
  CHECK(one_call == answer.to_json());

  const char *csv = "layers,hidden,gpu\n2,256,A100\n200,16384,A100\n";
  const auto estimates = plansmith::estimate::Estimates::parse(csv);
  CHECK(estimates.rows().size() == 2 && estimates.rows()[0].fits && !estimates.rows()[1].fits);
  CHECK(plansmith::detail::text(plansmith_estimate_json, csv) == estimates.to_json());
}
