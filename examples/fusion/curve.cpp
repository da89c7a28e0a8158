// How large a buffer attention needs. Run it from the repository's root.
#include <iostream>
#include <plansmith.hpp>

int main() try {
  plansmith::mapping::Inputs inputs;
  inputs.file("examples/fusion/buffer.yaml").file("examples/fusion/attention.yaml");
  const plansmith::Report fused = plansmith::mapping::fuse(inputs, R"({"curve": true})");

  std::cout << "buffer words, off-chip words\n";
  for (std::size_t index = 0; index < fused.length("/curve/fused"); ++index) {
    const std::string point = "/curve/fused/" + std::to_string(index);
    std::cout << fused.u64(point + "/0") << ", " << fused.u64(point + "/1") << "\n";
  }
} catch (const std::exception &error) {
  std::cerr << error.what() << '\n';
  return 1;
}
