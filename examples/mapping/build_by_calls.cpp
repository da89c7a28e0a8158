// Builds a matrix product, an accelerator and two mappings call by call, and compares them.
#include <iostream>
#include <plansmith.hpp>

using namespace plansmith::mapping;

int main() {
  Workload gemm;
  gemm.add_dimension("M", 64).add_dimension("N", 64).add_dimension("K", 64);
  gemm.add_tensor("A").add_rank("A", {{"M"}}).add_rank("A", {{"K"}});
  gemm.add_tensor("B").add_rank("B", {{"K"}}).add_rank("B", {{"N"}});
  gemm.add_tensor("Z", true).add_rank("Z", {{"M"}}).add_rank("Z", {{"N"}});

  Compute units;
  Level registers, dram;
  units.mesh_x = registers.mesh_x = 16;
  registers.entries = 32;
  dram.is_dram = true;
  Architecture array("MAC", units);
  array.add_level("Registers", registers).add_level("DRAM", dram);

  const Problem problem(array, gemm);
  for (const std::string order : {"KMN", "MNK"}) {
    Mapping mapping;
    mapping.add_loop("DRAM", "N", 16, Axis::x);
    for (const char name : order) mapping.add_loop("DRAM", {name}, name == 'N' ? 4 : 64);
    const Summary cost = problem.evaluate(mapping).summary();
    std::cout << order << ": " << cost.cycles << " cycles, " << cost.energy_pj / 1e6 << " uJ\n";
  }
}
