// A sparse design, built call by call.
#include <plansmith.hpp>

#include "check.h"

using namespace plansmith::mapping;

int main() {
  Workload workload;
  workload.add_dimension("K", 64).add_tensor("A").add_tensor("B").add_tensor("Z", true);
  workload.add_rank("A", {{"K"}}).add_rank("B", {{"K"}});
  Level buffer;
  buffer.metadata_width = buffer.metadata_word_bits = 8;
  Architecture architecture("MAC");
  architecture.add_level("Buffer", buffer);
  Mapping mapping;
  mapping.add_loop("Buffer", "K", 64);

  const Problem problem = Problem(architecture, workload)
                              .with_density("A", "fixed-structured", 0.25)
                              .with_sparse_optimizations(R"(
    - name: Buffer
      representation_format: {data_spaces: [{name: A, ranks: [{format: CP}]}]}
      action_optimization: [{type: skipping, options: [{target: B, condition_on: [A]}]}]
    - {name: MAC, compute_optimization: [{type: skipping}]})");
  const Evaluation cost = problem.evaluate(mapping);
  CHECK(cost.summary().computes == 16 && cost.summary().algorithmic_computes == 64);
  CHECK(cost.accesses("Buffer", "A").capacity == 16);
  CHECK(cost.accesses("Buffer", "A").metadata_bits == 16 * 8);
  CHECK(cost.accesses("Buffer", "B").skipped_reads == 48);
}
