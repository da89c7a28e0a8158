// Every layer of a network, as CSV. Run it from the repository's root.
#include <iostream>
#include <plansmith.hpp>

int main() try {
  namespace mapping = plansmith::mapping;
  mapping::Inputs design;
  design.file("examples/mapping/accelerator.yaml").file("examples/mapping/tables.yaml");
  plansmith::Control control;
  control.seconds = 1;
  std::cout << mapping::Study(design, {"examples/mapper/layers"}).search({}, control).to_csv();
} catch (const std::exception &error) {
  std::cerr << error.what() << '\n';
  return 1;
}
