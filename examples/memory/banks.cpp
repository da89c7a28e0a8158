// Spreads an ONNX model's tensors over a small fast memory and a large slow one.
#include <iostream>
#include <plansmith.hpp>

int main() {
  const auto graph = plansmith::memory::Graph::load("examples/memory/fire.onnx", R"({
    "dims": {"batch": 1},
    "banks": [{"name": "sram", "capacity_bytes": "24KiB", "cost": 1}, {"name": "psram", "cost": 8}]})");
  const auto plan = graph.plan();
  std::cout << plan.device_bytes("sram") << " bytes of SRAM and " << plan.device_bytes("psram")
            << " of PSRAM; spilled: " << plan.report().json("/spilled") << "\n";
  return plan.fits() && graph.check_plan(plan.to_json()).empty() ? 0 : 1;
}
