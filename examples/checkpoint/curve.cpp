// Lists what each amount of memory buys for a chain of four stages.
#include <iostream>
#include <plansmith.hpp>

int main() {
  namespace checkpoint = plansmith::checkpoint;
  checkpoint::Lists lists;
  lists.ftime = {1, 3, 2, 1};
  lists.btime = {2, 6, 4, 2, 0};
  lists.x = {10, 10, 10, 10, 10};
  lists.xbar = {10, 80, 60, 90, 40};
  lists.ftmp = {0, 5, 5, 0};
  lists.btmp = {10, 20, 20, 10, 0};
  for (const auto &point : checkpoint::Curve(checkpoint::Chain(lists)).points())
    std::cout << point.memory_bytes << " bytes: " << point.time_s << " s\n";
}
