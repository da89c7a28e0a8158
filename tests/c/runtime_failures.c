/* Fails every callback in turn, in every mode. Each time the run must stop, name the kernel, free
 * everything and work the next time. Under valgrind that also shows no leak and no stray access. */
#define _POSIX_C_SOURCE 200809L
#include <plansmith.h>
#include <pthread.h>
#include <string.h>

#include "check.h"

enum { INPUT, WEIGHT, A, B, C, UPDATED, OUTPUT, TENSORS, KERNELS = 5, BYTES = 32 };
enum Mode { STATIC, WHOLE, DYNAMIC, PIPELINED, REPLAYED, MODES };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static int countdown = -1, blocks;
static const char *failed;
static plansmith_runtime *runtime;

static int fails(const char *callback) {
  pthread_mutex_lock(&mutex);
  const int now = countdown >= 0 && countdown-- == 0;
  if (now) failed = callback;
  pthread_mutex_unlock(&mutex);
  return now;
}

static void *allocate(const char *device, uint64_t bytes, uint64_t alignment, void *user) {
  void *data = NULL;
  (void)device, (void)user;
  if (fails("allocating")) return NULL;
  CHECK(posix_memalign(&data, alignment, bytes) == 0);
  ++blocks;
  return data;
}

static void release(const char *device, void *data, uint64_t bytes, void *user) {
  (void)device, (void)bytes, (void)user;
  --blocks;
  free(data);
}

static int32_t copy(const plansmith_runtime_transfer *transfer, void *user) {
  (void)user;
  if (fails("copying")) return 1;
  memcpy(transfer->destination, transfer->source.data, transfer->source.bytes);
  return 0;
}

static int32_t synchronize(const char *device, void *user) {
  (void)device, (void)user;
  return fails("synchronizing");
}

static int32_t wait_for(const char *device, uint32_t stream, const char *on, uint32_t on_stream, void *user) {
  (void)user;
  CHECK(strcmp(device, on) != 0 || stream != on_stream);
  return fails("waiting");
}

/* Adds 1 to each byte of its first input. */
static int32_t launch(const plansmith_runtime_call *call, void *user) {
  const unsigned char *input = call->inputs[0].data;
  unsigned char *output = call->outputs[0].data;
  (void)user;
  CHECK(plansmith_runtime_run(runtime, NULL) == PLANSMITH_ERROR_INVALID);
  memset(call->workspaces[0].data, 0, call->workspaces[0].bytes);
  for (uint64_t at = 0; at < call->outputs[0].bytes; ++at) output[at] = (unsigned char)(input[at] + 1);
  return fails("launch");
}

static int32_t launch_graph(const plansmith_runtime_call *call, void *user) {
  (void)user;
  CHECK(call->input_count == TENSORS && call->workspace_count == KERNELS);
  memset(call->inputs[OUTPUT].data, 4, BYTES);
  memset(call->inputs[UPDATED].data, 1, BYTES);
  return fails("launch");
}

static int32_t infer(const plansmith_runtime_call *call, void *user) {
  (void)user;
  call->outputs[0].bytes = call->inputs[0].bytes;
  return fails("infer");
}

static int32_t resize(const plansmith_runtime_call *call, void *user) {
  (void)user;
  call->workspaces[0].bytes = 2 * call->inputs[0].bytes;
  return fails("resize");
}

static int32_t settle(const plansmith_runtime_call *call, void *user) {
  (void)call, (void)user;
  return fails("settle");
}

static int32_t debug(const plansmith_runtime_call *call, void *user) {
  (void)user;
  CHECK(call->output_count == 1 && *(unsigned char *)call->outputs[0].data == 4);
  return fails("debug");
}

static plansmith_memory_graph *make_graph(void) {
  static const char *const names[] = {"input", "weight", "a", "b", "c", "updated", "output"};
  static const size_t reads[KERNELS] = {INPUT, A, B, WEIGHT, C}, writes[KERNELS] = {A, B, C, UPDATED, OUTPUT};
  static const uint64_t workspace = 16;
  plansmith_memory_graph *graph;
  size_t index;
  CHECK_OK(plansmith_memory_graph_new("npu", 16, &graph, NULL));
  for (size_t at = 0; at < TENSORS; ++at) {
    plansmith_memory_tensor tensor;
    plansmith_memory_tensor_init(&tensor, sizeof tensor);
    tensor.name = names[at], tensor.bytes = BYTES;
    if (at == INPUT) tensor.role = PLANSMITH_MEMORY_INPUT;
    if (at == WEIGHT) tensor.role = PLANSMITH_MEMORY_WEIGHT;
    if (at == OUTPUT) tensor.role = PLANSMITH_MEMORY_OUTPUT;
    if (at == UPDATED) tensor.base = WEIGHT;
    CHECK_OK(plansmith_memory_graph_add_tensor(graph, &tensor, &index, NULL));
  }
  for (size_t at = 0; at < KERNELS; ++at) {
    plansmith_memory_kernel kernel;
    plansmith_memory_kernel_init(&kernel, sizeof kernel);
    kernel.name = names[writes[at]];
    kernel.inputs = &reads[at], kernel.outputs = &writes[at], kernel.workspaces = &workspace;
    kernel.input_count = kernel.output_count = kernel.workspace_count = 1;
    kernel.device = at == 1 ? "gpu" : NULL;
    kernel.stream = at == 4;
    CHECK_OK(plansmith_memory_graph_add_kernel(graph, &kernel, &index, NULL));
  }
  return graph;
}

static void compile(enum Mode mode) {
  plansmith_memory_graph *graph = make_graph();
  plansmith_runtime_program *program;
  CHECK_OK(plansmith_runtime_program_new(graph, &program, NULL));
  for (size_t at = 0; at < KERNELS && mode != WHOLE; ++at) {
    plansmith_runtime_kernel kernel;
    plansmith_runtime_kernel_init(&kernel, sizeof kernel);
    kernel.launch = launch;
    if (mode >= DYNAMIC) {
      kernel.infer = infer, kernel.resize = resize;
      kernel.settle = at == 1 ? settle : NULL;
      kernel.reads_values = at == 4;
    }
    CHECK_OK(plansmith_runtime_program_set_kernel(program, at, &kernel, NULL));
  }
  if (mode == WHOLE) CHECK_OK(plansmith_runtime_program_set_graph_launch(program, launch_graph, NULL, NULL));
  CHECK_OK(plansmith_runtime_program_set_debug(program, debug, NULL, NULL));

  plansmith_runtime_host host;
  plansmith_runtime_host_init(&host, sizeof host);
  host.allocate = allocate, host.free = release, host.copy = copy;
  host.synchronize = synchronize, host.wait = wait_for;
  plansmith_runtime_options options;
  plansmith_runtime_options_init(&options, sizeof options);
  options.pipelined = mode >= PIPELINED, options.replay = mode == REPLAYED;
  CHECK_OK(plansmith_runtime_program_compile(program, &host, &options, NULL, &runtime, NULL));
  plansmith_runtime_program_free(program);
  plansmith_memory_graph_free(graph);
}

static plansmith_code run(plansmith_error **error) {
  static unsigned char memory[2][BYTES];
  memset(memory, 0, sizeof memory);
  for (size_t tensor = INPUT; tensor <= WEIGHT; ++tensor) {
    plansmith_runtime_binding binding;
    plansmith_runtime_binding_init(&binding, sizeof binding);
    binding.data = memory[tensor], binding.bytes = BYTES, binding.device = "cpu";
    CHECK_OK(plansmith_runtime_bind(runtime, tensor, &binding, NULL));
  }
  const plansmith_code code = plansmith_runtime_run_traced(runtime, error);
  if (code == PLANSMITH_OK) CHECK(memory[WEIGHT][BYTES - 1] == 1);
  return code;
}

int main(void) {
  for (enum Mode mode = STATIC; mode < MODES; ++mode) {
    int injected = 0;
    for (;; ++injected) {
      plansmith_error *error;
      plansmith_runtime_view block;
      compile(mode);
      countdown = injected;
      const plansmith_code code = run(&error);
      countdown = -1;
      if (code == PLANSMITH_OK) break;
      const char *message = plansmith_error_message(error);
      CHECK(blocks == 0 && strstr(message, failed));
      if (mode != WHOLE && strstr("launch infer resize settle waiting", failed))
        CHECK(strstr(message, "kernel \"") == message);
      plansmith_error_free(error);

      CHECK_OK(run(NULL));
      CHECK_OK(plansmith_runtime_take_output(runtime, OUTPUT, &block, NULL));
      plansmith_runtime_free(runtime);
      CHECK(blocks == 1 && ((unsigned char *)block.data)[BYTES - 1] == 4);
      release("npu", block.data, block.bytes, NULL);
    }
    plansmith_runtime_free(runtime);
    CHECK(blocks == 0 && injected >= 10);
  }
  return 0;
}
