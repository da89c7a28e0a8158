/* Compiles y = (x * x) * (x * x) once, and runs it twice. */
#include <plansmith.h>
#include <stdio.h>

static int32_t square(const plansmith_runtime_call *call, void *user) {
  const float *x = call->inputs[0].data;
  float *y = call->outputs[0].data;
  for (size_t at = 0; at < call->outputs[0].bytes / sizeof *y; ++at) y[at] = x[at] * x[at];
  (void)user;
  return 0;
}

static const char graph_json[] =
    "{\"tensors\": [{\"name\": \"x\", \"bytes\": 8, \"role\": \"input\"},"
    "               {\"name\": \"squared\", \"bytes\": 8},"
    "               {\"name\": \"y\", \"bytes\": 8, \"role\": \"output\"}],"
    " \"kernels\": [{\"name\": \"first\", \"inputs\": [\"x\"], \"outputs\": [\"squared\"]},"
    "               {\"name\": \"second\", \"inputs\": [\"squared\"], \"outputs\": [\"y\"]}]}";
enum { X, SQUARED, Y };

int main(void) {
  plansmith_error *error = NULL;
  plansmith_memory_graph *graph = NULL;
  plansmith_runtime_program *program = NULL;
  plansmith_runtime *runtime = NULL;
  float x[2] = {1, 2};

  plansmith_runtime_kernel kernel;
  plansmith_runtime_kernel_init(&kernel, sizeof kernel);
  kernel.launch = square;
  plansmith_runtime_binding binding;
  plansmith_runtime_binding_init(&binding, sizeof binding);
  binding.data = x;
  binding.bytes = sizeof x;

  int failed = plansmith_memory_graph_parse(graph_json, &graph, &error) ||
               plansmith_runtime_program_new(graph, &program, &error) ||
               plansmith_runtime_program_set_kernel(program, 0, &kernel, &error) ||
               plansmith_runtime_program_set_kernel(program, 1, &kernel, &error) ||
               plansmith_runtime_program_compile(program, NULL, NULL, NULL, &runtime, &error) ||
               plansmith_runtime_bind(runtime, X, &binding, &error);
  for (int step = 0; step < 2 && !failed; ++step, x[1] += 1) {
    plansmith_runtime_view y;
    failed = plansmith_runtime_run(runtime, &error) || plansmith_runtime_output(runtime, Y, &y, &error);
    if (!failed) printf("%g to the fourth is %g\n", x[1], ((float *)y.data)[1]);
  }

  if (failed) fprintf(stderr, "%s\n", plansmith_error_message(error));
  plansmith_error_free(error);
  plansmith_runtime_free(runtime);
  plansmith_runtime_program_free(program);
  plansmith_memory_graph_free(graph);
  return failed;
}
