// A small transformer with real CPU kernels: prefill, then decode with a growing cache.
//
// The same kernels run twice. The naive run gives every tensor its own memory and works through the
// whole sequence for each new token. The runtime feeds one token at a time, appends to the caches
// in place, and replays its allocations. The logits must be equal.
#include <cmath>
#include <cstdlib>
#include <iostream>
#include <plansmith.hpp>
#include <random>

using plansmith::memory::Role;
using plansmith::runtime::Call;
using plansmith::runtime::Kernel;
using plansmith::runtime::set_shape;
using plansmith::runtime::View;

constexpr std::int64_t kVocabulary = 97, kWidth = 32, kHeads = 4, kHidden = 64, kLayers = 3, kLongest = 64;

// Every tensor is a matrix of floats; the tokens are a column of them.
static std::int64_t rows(const View &view) { return view.shape[0]; }
static std::int64_t columns(const View &view) { return view.shape[1]; }
static float *row(const View &view, std::int64_t index) {
  return static_cast<float *>(view.data) + index * columns(view);
}

static void shape(const Call &call, std::int64_t height, std::int64_t width) {
  set_shape(call.outputs[0], {height, width}, sizeof(float));
}
static void same_shape(const Call &call) { shape(call, rows(call.inputs[0]), columns(call.inputs[0])); }

// A kernel whose output's element (r, c) is element(inputs, r, c).
template <class Element>
static Kernel elementwise(plansmith::runtime::Callback infer, Element element) {
  const auto launch = [element](const Call &call) {
    for (std::int64_t r = 0; r < rows(call.outputs[0]); ++r)
      for (std::int64_t c = 0; c < columns(call.outputs[0]); ++c)
        row(call.outputs[0], r)[c] = element(call.inputs, r, c);
  };
  return {launch, infer};
}

// Inputs: tokens, their table, the positions' table, and a cache whose length is the first
// position.
static const Kernel kEmbed = elementwise([](const Call &call) { shape(call, rows(call.inputs[0]), kWidth); },
                                         [](const View *in, auto r, auto c) {
                                           return row(in[1], static_cast<std::int64_t>(*row(in[0], r)))[c] +
                                                  row(in[2], rows(in[3]) + r)[c];
                                         });

static const Kernel kNormalize = elementwise(same_shape, [](const View *in, auto r, auto c) {
  float squares = 1e-6f;
  for (std::int64_t k = 0; k < kWidth; ++k) squares += row(in[0], r)[k] * row(in[0], r)[k];
  return row(in[0], r)[c] / std::sqrt(squares / kWidth);
});

static const Kernel kMultiply =
    elementwise([](const Call &call) { shape(call, rows(call.inputs[0]), columns(call.inputs[1])); },
                [](const View *in, auto r, auto c) {
                  float sum = 0;
                  for (std::int64_t k = 0; k < columns(in[0]); ++k)
                    sum += row(in[0], r)[k] * row(in[1], k)[c];
                  return sum;
                });

static const Kernel kAdd = elementwise(
    same_shape, [](const View *in, auto r, auto c) { return row(in[0], r)[c] + row(in[1], r)[c]; });

static const Kernel kSilu = elementwise(same_shape, [](const View *in, auto r, auto c) {
  return row(in[0], r)[c] / (1 + std::exp(-row(in[0], r)[c]));
});

// In place on the cache: the new rows go after the old ones.
static const Kernel kAppend = {
    [](const Call &call) {
      std::copy_n(row(call.inputs[1], 0), rows(call.inputs[1]) * kWidth,
                  row(call.outputs[0], rows(call.inputs[0])));
    },
    [](const Call &call) { shape(call, rows(call.inputs[0]) + rows(call.inputs[1]), kWidth); }};

static void attend(const Call &call) {
  const View &queries = call.inputs[0], &keys = call.inputs[1], &values = call.inputs[2];
  constexpr auto width = kWidth / kHeads;
  auto *scores = static_cast<float *>(call.workspaces[0].data);
  for (std::int64_t r = 0; r < rows(queries); ++r) {
    const auto visible = rows(keys) - rows(queries) + r + 1;
    for (std::int64_t head = 0; head < kWidth; head += width) {
      float total = 0;
      for (std::int64_t at = 0; at < visible; ++at) {
        float dot = 0;
        for (auto c = head; c < head + width; ++c) dot += row(queries, r)[c] * row(keys, at)[c];
        total += scores[at] = std::exp(dot / std::sqrt(float{width}));
      }
      for (auto c = head; c < head + width; ++c) {
        float sum = 0;
        for (std::int64_t at = 0; at < visible; ++at) sum += scores[at] * row(values, at)[c];
        row(call.outputs[0], r)[c] = sum / total;
      }
    }
  }
}

static const Kernel kAttend = {attend, same_shape, [](const Call &call) {
                                 call.workspaces[0].bytes = sizeof(float) * rows(call.inputs[1]);
                               }};

struct Model {
  struct Parameter {
    std::size_t tensor;
    std::int64_t width;
    std::vector<float> values;
  };

  // These kernels need no more alignment than this, so all bound memory is used in place.
  plansmith::memory::Graph graph{"cpu", alignof(float)};
  std::vector<std::pair<plansmith::memory::Kernel, Kernel>> kernels;
  std::vector<Parameter> weights, caches;
  std::size_t tensors = 0, tokens, logits;
  std::mt19937 random{1};

  // Sizes are left at 0: the bindings and infer give them.
  std::size_t tensor(Role role, std::optional<std::size_t> base = {}) {
    return graph.add_tensor({"t" + std::to_string(tensors++), 0, role, base});
  }

  std::size_t parameter(std::vector<Parameter> &list, std::int64_t height, std::int64_t width) {
    std::vector<float> values(height * width);
    for (float &value : values) value = (random() % 2001 - 1000.f) / 4000;
    list.push_back({tensor(Role::weight), width, values});
    return list.back().tensor;
  }

  std::size_t apply(const std::string &name, const Kernel &code, const std::vector<std::size_t> &inputs,
                    bool in_place = false, Role role = Role::intermediate) {
    const auto output = in_place ? tensor(role, inputs[0]) : tensor(role);
    kernels.push_back({{name + std::to_string(kernels.size()), inputs, {output}, {0}}, code});
    graph.add_kernel(kernels.back().first);
    return output;
  }

  std::size_t linear(std::size_t x, std::int64_t from, std::int64_t to, Role role = Role::intermediate) {
    return apply("linear", kMultiply, {x, parameter(weights, from, to)}, false, role);
  }

  Model() : tokens(tensor(Role::input)) {
    for (int cache = 0; cache < 2 * kLayers; ++cache) parameter(caches, kLongest, kWidth);
    auto x = apply("embed", kEmbed,
                   {tokens, parameter(weights, kVocabulary, kWidth), parameter(weights, kLongest, kWidth),
                    caches[0].tensor});
    for (int layer = 0; layer < kLayers; ++layer) {
      auto h = apply("normalize", kNormalize, {x});
      const auto keys = apply("append", kAppend, {caches[2 * layer].tensor, linear(h, kWidth, kWidth)}, true);
      const auto values =
          apply("append", kAppend, {caches[2 * layer + 1].tensor, linear(h, kWidth, kWidth)}, true);
      h = apply("attend", kAttend, {linear(h, kWidth, kWidth), keys, values});
      x = apply("add", kAdd, {x, linear(h, kWidth, kWidth)}, true);
      h = apply("silu", kSilu, {linear(apply("normalize", kNormalize, {x}), kWidth, kHidden)}, true);
      x = apply("add", kAdd, {x, linear(h, kHidden, kWidth)}, true);
    }
    logits = linear(apply("normalize", kNormalize, {x}), kWidth, kVocabulary, Role::output);
  }
};

static std::vector<float> last_row(const View &view) {
  return {row(view, rows(view) - 1), row(view, rows(view))};
}

static std::vector<float> naive(Model &model, std::vector<float> sequence) {
  std::vector<View> views(model.tensors);
  std::vector<std::vector<float>> memory(model.tensors);
  const auto give = [&](std::size_t tensor, std::vector<float> &values, std::int64_t height,
                        std::int64_t width) {
    views[tensor].data = values.data();
    set_shape(views[tensor], {height, width}, sizeof(float));
  };
  give(model.tokens, sequence, sequence.size(), 1);
  for (auto &weight : model.weights)
    give(weight.tensor, weight.values, weight.values.size() / weight.width, weight.width);
  for (auto &cache : model.caches) give(cache.tensor, memory[cache.tensor], 0, kWidth);
  for (const auto &[kernel, code] : model.kernels) {
    std::vector<View> inputs;
    for (const auto input : kernel.inputs) inputs.push_back(views[input]);
    const auto output = kernel.outputs[0];
    View workspace{};
    const Call call{sizeof call, 0, inputs.data(), inputs.size(), &views[output], 1, &workspace, 1, 0};
    code.infer(call);
    if (code.resize) code.resize(call);
    std::vector<float> scratch(workspace.bytes / sizeof(float));
    memory[output].resize(views[output].bytes / sizeof(float));
    workspace.data = scratch.data(), views[output].data = memory[output].data();
    code.launch(call);
  }
  return last_row(views[model.logits]);
}

int main() {
  Model model;
  plansmith::runtime::Program program(model.graph);
  for (std::size_t index = 0; index < model.kernels.size(); ++index)
    program.set_kernel(index, model.kernels[index].second);

  int allocations = 0, steps_that_allocated = 0;
  plansmith::runtime::Host host;
  host.allocate = [&](const char *, std::uint64_t bytes, std::uint64_t alignment) {
    ++allocations;
    return std::aligned_alloc(alignment, (bytes + alignment - 1) / alignment * alignment);
  };
  host.free = [](const char *, void *data, std::uint64_t) { std::free(data); };
  plansmith::runtime::Options options;
  options.replay = true;
  plansmith::runtime::Runtime runtime(std::move(program), host, options);

  const auto bind = [&](Model::Parameter &parameter, std::int64_t height) {
    runtime.bind(
        parameter.tensor,
        {parameter.values.data(), parameter.values.size() * sizeof(float), {height, parameter.width}});
  };
  for (auto &weight : model.weights) bind(weight, weight.values.size() / weight.width);

  std::vector<float> sequence = {5, 17, 3, 88, 41, 7, 23, 60};
  for (std::int64_t cached = 0; sequence.size() <= kLongest;) {
    const std::int64_t fresh = sequence.size() - cached;
    runtime.bind(model.tokens, {&sequence[cached], fresh * sizeof(float), {fresh, 1}});
    // A cache is bound with all its room, and the shape of the part that is filled.
    for (auto &cache : model.caches) bind(cache, cached);
    const int before = allocations;
    runtime.run();
    steps_that_allocated += allocations > before;

    const auto logits = last_row(runtime.output(model.logits));
    if (logits != naive(model, sequence)) {
      std::cerr << "the logits differ after " << sequence.size() << " tokens\n";
      return 1;
    }
    cached += fresh;
    sequence.push_back(std::max_element(logits.begin(), logits.end()) - logits.begin());
  }
  std::cout << kLongest << " tokens through " << model.kernels.size() << " kernels equal the naive run; "
            << steps_that_allocated << " steps called the allocator\n";
  return steps_that_allocated <= 4 ? 0 : 1;
}
