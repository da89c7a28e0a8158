/* 10,000 empty kernels, each with two inputs and one output: through the runtime, and through a
 * plain loop that calls malloc and free for each tensor. Prints each target beside its figure. */
#include <math.h>
#include <plansmith.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { KERNELS = 10000, STEPS = 101 };

static atomic_long allocations;
void *__real_malloc(size_t), *__real_calloc(size_t, size_t), *__real_realloc(void *, size_t);
int __real_posix_memalign(void **, size_t, size_t);
void *__wrap_malloc(size_t bytes) { return ++allocations, __real_malloc(bytes); }
void *__wrap_calloc(size_t count, size_t bytes) { return ++allocations, __real_calloc(count, bytes); }
void *__wrap_realloc(void *old, size_t bytes) { return ++allocations, __real_realloc(old, bytes); }
int __wrap_posix_memalign(void **data, size_t alignment, size_t bytes) {
  return ++allocations, __real_posix_memalign(data, alignment, bytes);
}

/* Kernel k reads tensors k and skip[k], and writes tensor k + 1. Tensor 0 is the input. */
static size_t skip[KERNELS], readers[KERNELS + 1];
static uint64_t sizes[KERNELS + 1];
static plansmith_runtime *runtime;
static _Alignas(64) char input[1024];
static double callback_nanoseconds;

static void must(plansmith_code code) {
  if (code != PLANSMITH_OK) exit(fprintf(stderr, "a call failed with code %d\n", code));
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1e9 + time.tv_nsec;
}

static void work(void) {
  if (callback_nanoseconds > 0)
    for (const double end = now() + callback_nanoseconds; now() < end;) continue;
}

static int32_t empty(const plansmith_runtime_call *call, void *user) {
  work();
  return (void)call, (void)user, 0;
}
static plansmith_runtime_call_fn volatile opaque = empty;

static int32_t infer(const plansmith_runtime_call *call, void *user) {
  work();
  call->outputs[0].rank = 1;
  call->outputs[0].shape[0] = call->inputs[0].shape[0];
  call->outputs[0].bytes += (uint64_t)call->inputs[0].shape[0];
  return (void)user, 0;
}

static void plain_step(int step) {
  static void *data[KERNELS + 1];
  static size_t left[KERNELS + 1];
  plansmith_runtime_view inputs[2] = {0}, output = {0};
  const plansmith_runtime_call call = {.inputs = inputs, .outputs = &output};
  for (size_t kernel = 0; kernel < KERNELS; ++kernel) {
    const size_t reads[2] = {kernel, skip[kernel]};
    output.data = data[kernel + 1] = __real_malloc(sizes[kernel + 1]);
    left[kernel + 1] = readers[kernel + 1];
    inputs[0].data = data[reads[0]], inputs[1].data = data[reads[1]];
    must(opaque(&call, NULL));
    for (int at = 0; at < 2; ++at)
      if (reads[at] > 0 && --left[reads[at]] == 0) free(data[reads[at]]);
  }
  free(data[KERNELS]), (void)step;
}

static plansmith_runtime_call_fn volatile opaque_infer = infer;

/* The same loop for dynamic shapes: it keeps each tensor's view, and calls all three callbacks. */
static void plain_dynamic_step(int step) {
  static plansmith_runtime_view views[KERNELS + 1];
  static size_t left[KERNELS + 1];
  plansmith_runtime_view inputs[2];
  plansmith_runtime_call call = {.inputs = inputs, .input_count = 2, .output_count = 1};
  views[0].rank = 1, views[0].shape[0] = step;
  for (size_t kernel = 0; kernel < KERNELS; ++kernel) {
    const size_t reads[2] = {kernel, skip[kernel]};
    inputs[0] = views[reads[0]], inputs[1] = views[reads[1]];
    call.kernel = kernel, call.outputs = &views[kernel + 1];
    call.outputs->bytes = sizes[kernel + 1];
    must(opaque_infer(&call, NULL)), must(opaque(&call, NULL));
    call.outputs->data = __real_malloc(call.outputs->bytes);
    left[kernel + 1] = readers[kernel + 1];
    must(opaque(&call, NULL));
    for (int at = 0; at < 2; ++at)
      if (reads[at] > 0 && --left[reads[at]] == 0) free(views[reads[at]].data);
  }
  free(views[KERNELS].data);
}

static void bind_and_run(int64_t length) {
  plansmith_runtime_binding binding;
  plansmith_runtime_binding_init(&binding, sizeof binding);
  binding.data = input, binding.bytes = sizeof input, binding.shape = &length, binding.rank = 1;
  must(plansmith_runtime_bind(runtime, 0, &binding, NULL));
  must(plansmith_runtime_run(runtime, NULL));
}

/* Every shape changes from one step to the next, so every infer and resize runs. */
static void runtime_step(int step) { bind_and_run(step); }

static void same_step(int step) { bind_and_run(1), (void)step; }

static void compile(int dynamic, int pipelined, int replay) {
  plansmith_memory_graph *graph;
  plansmith_runtime_program *program;
  char name[16];
  size_t index;
  must(plansmith_memory_graph_new("cpu", 64, &graph, NULL));
  for (size_t at = 0; at <= KERNELS; ++at) {
    plansmith_memory_tensor tensor;
    plansmith_memory_tensor_init(&tensor, sizeof tensor);
    snprintf(name, sizeof name, "%zu", at);
    tensor.name = name, tensor.bytes = at == 0 ? sizeof input : sizes[at];
    tensor.role = at == 0 ? PLANSMITH_MEMORY_INPUT : at == KERNELS ? PLANSMITH_MEMORY_OUTPUT : 0;
    must(plansmith_memory_graph_add_tensor(graph, &tensor, &index, NULL));
    if (at == 0) continue;
    plansmith_memory_kernel kernel;
    plansmith_memory_kernel_init(&kernel, sizeof kernel);
    const size_t reads[2] = {at - 1, skip[at - 1]};
    kernel.name = name, kernel.inputs = reads, kernel.input_count = 2, kernel.outputs = &at,
    kernel.output_count = 1;
    must(plansmith_memory_graph_add_kernel(graph, &kernel, &index, NULL));
  }
  must(plansmith_runtime_program_new(graph, &program, NULL));
  plansmith_runtime_kernel code;
  plansmith_runtime_kernel_init(&code, sizeof code);
  code.launch = empty, code.infer = dynamic ? infer : NULL, code.resize = dynamic ? empty : NULL;
  for (size_t at = 0; at < KERNELS; ++at)
    must(plansmith_runtime_program_set_kernel(program, at, &code, NULL));
  plansmith_runtime_options options;
  plansmith_runtime_options_init(&options, sizeof options);
  options.pipelined = pipelined, options.replay = replay;
  plansmith_runtime_free(runtime);
  must(plansmith_runtime_program_compile(program, NULL, &options, NULL, &runtime, NULL));
  plansmith_runtime_program_free(program);
  plansmith_memory_graph_free(graph);
  bind_and_run(STEPS); /* The longest step comes first, as a prefill does. */
}

static int ascending(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

typedef struct {
  double nanoseconds; /* For each kernel, in the median step. */
  double allocations; /* For each step. */
} Figures;

static Figures measure(void (*step)(int)) {
  double times[STEPS];
  allocations = 0;
  for (int at = 0; at < STEPS; ++at) {
    const double start = now();
    step(at);
    times[at] = (now() - start) / KERNELS;
  }
  const double made = (double)allocations / STEPS;
  qsort(times, STEPS, sizeof *times, ascending);
  return (Figures){times[STEPS / 2], made};
}

static const char *verdict(int met) { return met ? "met" : "MISSED"; }

int main(void) {
  for (size_t at = 0; at < KERNELS; ++at) {
    skip[at] = at - at % 4;
    ++readers[at], ++readers[skip[at]];
  }
  /* Small blocks are malloc's best case: it serves them from a cache of the thread's own. */
  for (uint64_t smallest = 64; smallest <= 4096; smallest *= 64) {
    for (size_t at = 0; at <= KERNELS; ++at) sizes[at] = smallest << at % 5;
    printf("10,000 empty kernels, tensors of %lu to %lu bytes\n", (unsigned long)smallest,
           (unsigned long)smallest << 4);
    compile(0, 0, 0);
    /* In turns, keeping the best of each, so that a busy spell does not fall on one side alone. */
    Figures plain = measure(plain_step), fixed = measure(runtime_step);
    for (int turn = 0; turn < 20; ++turn) {
      plain.nanoseconds = fmin(plain.nanoseconds, measure(plain_step).nanoseconds);
      fixed.nanoseconds = fmin(fixed.nanoseconds, measure(runtime_step).nanoseconds);
    }
    const double ratio = plain.nanoseconds / fixed.nanoseconds;
    printf("  malloc and free loop  %6.1f ns a kernel\n", plain.nanoseconds);
    printf(
        "  static                %6.1f ns (target: under 20), %.1fx less (3x), %.0f allocations a "
        "step (0): %s\n",
        fixed.nanoseconds, ratio, fixed.allocations,
        verdict(fixed.nanoseconds < 20 && ratio >= 3 && fixed.allocations == 0));
    compile(1, 1, 0);
    printf("  dynamic, counted      %6.1f ns\n", measure(runtime_step).nanoseconds);
    compile(1, 1, 1);
    Figures replayed = measure(runtime_step);
    double loop = INFINITY, same = INFINITY;
    for (int turn = 0; turn < 10; ++turn) {
      loop = fmin(loop, measure(plain_dynamic_step).nanoseconds);
      replayed.nanoseconds = fmin(replayed.nanoseconds, measure(runtime_step).nanoseconds);
      same = fmin(same, measure(same_step).nanoseconds);
    }
    printf("  dynamic, replayed     %6.1f ns (the loop's %.1f), %.0f allocations a step (0): %s\n",
           replayed.nanoseconds, loop, replayed.allocations,
           verdict(replayed.nanoseconds <= loop && replayed.allocations == 0));
    printf("  with the same shapes  %6.1f ns (twice static): %s\n", same,
           verdict(same <= 2 * fixed.nanoseconds));
  }
  callback_nanoseconds = 2000;
  compile(1, 0, 1);
  const double alone = measure(runtime_step).nanoseconds;
  compile(1, 1, 1);
  const double piped = measure(runtime_step).nanoseconds;
  printf("Callbacks of 2 us: %.0f ns on one thread, %.0f pipelined, %.2fx (1.5x): %s\n", alone, piped,
         alone / piped, verdict(alone >= 1.5 * piped));
  plansmith_runtime_free(runtime);
  return 0;
}
