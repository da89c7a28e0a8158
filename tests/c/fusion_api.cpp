// Fusion and uneven tiles through the C++ layer.
#include <plansmith.hpp>

#include "check.h"

using namespace plansmith;

int main() {
  Control control;
  control.seconds = 500;
  mapping::Inputs cascade;
  cascade.file("tests/stored/mapping-cascade.yaml");
  const Report fused = mapping::fuse(cascade, R"({"objective": "energy", "curve": true})", control);
  CHECK(fused.text("/status") == "optimal" && fused.text("/on_chip/0") == "A");
  CHECK(fused.f64("/energy_pj") < fused.f64("/unfused_energy_pj"));
  CHECK(mapping::fused_to_svg(fused).find("<svg") != std::string::npos);

  mapping::Inputs layer;
  layer.file("tests/stored/mapping-flat.yaml");
  const Report uneven = mapping::search_uneven(mapping::Problem(layer), {}, control);
  CHECK(uneven.f64("/objective") <= uneven.f64("/even/objective") && uneven.has("/timeloop_form"));
}
