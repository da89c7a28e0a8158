// What a C++ callback throws comes out of run(), from any thread, and the runtime goes on.
#include <cstring>
#include <plansmith.hpp>

#include "check.h"

using namespace plansmith;

struct Planned {
  std::string where;
};

int main() {
  memory::Graph graph("gpu");
  const auto x = graph.add_tensor({"x", 4, memory::Role::input});
  const auto y = graph.add_tensor({"y", 4, memory::Role::output});
  const auto twice = graph.add_kernel({"twice", {x}, {y}});

  std::string failing;
  const auto pass = [&](const char *where) {
    if (failing == where) throw Planned{where};
  };
  runtime::Program program(graph);
  program.set_kernel(twice, {[&](const runtime::Call &call) {
                               pass("launch");
                               *static_cast<int *>(call.outputs[0].data) =
                                   2 * *static_cast<int *>(call.inputs[0].data);
                             },
                             [&](const runtime::Call &) { pass("infer"); }});
  program.set_debug([&](const runtime::Call &) { pass("debug"); });
  runtime::Host host;
  host.allocate = [&](const char *, std::uint64_t, std::uint64_t alignment) {
    pass("allocate");
    return std::aligned_alloc(alignment, alignment);
  };
  host.free = [](const char *, void *data, std::uint64_t) { std::free(data); };
  host.copy = [&](const runtime::Transfer &transfer) {
    pass("copy");
    std::memcpy(transfer.destination, transfer.source.data, transfer.source.bytes);
  };
  host.synchronize = [&](const char *) { pass("synchronize"); };

  runtime::Runtime compiled(std::move(program), host);
  runtime::Runtime moved = std::move(compiled);
  int input = 21, output = 0;
  moved.bind(x, {&input, sizeof input, {}, "cpu"});
  moved.bind(y, {&output, sizeof output, {}, "cpu"});
  for (const char *where : {"launch", "infer", "debug", "allocate", "copy", "synchronize"}) {
    failing = where;
    try {
      moved.run();
      CHECK(false);
    } catch (const Planned &thrown) {
      CHECK(thrown.where == where);
    }
  }
  failing.clear(), output = 0;
  moved.run_traced();
  CHECK(output == 42 && moved.chrome_trace().find("twice") != std::string::npos);
  CHECK(moved.dry_run_bytes("gpu") == 4);

  runtime::View view{};
  for (const std::int64_t extent : {std::int64_t{1} << 31, std::int64_t{-1}}) {
    try {
      runtime::set_shape(view, {extent, extent}, 4);
      CHECK(false);
    } catch (const Error &) {
      CHECK(view.rank == 0);
    }
  }
}
