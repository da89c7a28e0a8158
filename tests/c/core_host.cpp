// The library inside a C++ host: shared const handles, cancellation, exceptions, fork and leaks.
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cmath>
#include <future>
#include <plansmith.hpp>
#include <thread>

#include "check.h"

using namespace plansmith;

namespace {

using Work = std::function<std::string(const Control &)>;

Control brief(std::size_t threads) { return {INFINITY, 200, 1, threads, {}}; }

void threads_share_a_handle(const Work &work) {
  const std::string alone = work(brief(1));
  std::vector<std::future<std::string>> results;
  for (int thread = 0; thread < 8; ++thread) {
    results.push_back(std::async(std::launch::async, work, brief(2)));
  }
  for (auto &result : results) CHECK(result.get() == alone);
}

void a_forked_child_works(const Work &work) {
  const std::string before = work(brief(4));
  const pid_t child = fork();
  if (child == 0) {
    // Not _exit, after which valgrind would count the parent's objects as the child's leaks.
    const char *verdict = work(brief(4)) == before ? "true" : "false";
    execlp(verdict, verdict, nullptr);
    abort();
  }
  int status = -1;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
}

placement::Solution search_without_end(std::function<bool(const Progress &)> progress) {
  const auto problem = placement::Problem::load("tests/stored/placement.json");
  placement::Options options;
  options.prove = false;
  return problem.search(options, {INFINITY, 0, 0, 2, std::move(progress)});
}

void another_thread_cancels() {
  std::atomic<bool> found{false}, stop{false};
  auto running = std::async(std::launch::async, search_without_end, [&](const Progress &now) {
    found = !std::isnan(now.best);
    return !stop;
  });
  while (!found) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  stop = true;
  CHECK(running.get().status() != Status::unknown);
}

void an_exception_comes_back() {
  try {
    search_without_end([](const Progress &) -> bool { throw 42; });
    CHECK(false);
  } catch (int thrown) {
    CHECK(thrown == 42);
  }
}

}  // namespace

int main() {
  const auto calls = placement::Problem::load("tests/stored/placement.json");
  const auto chain = checkpoint::Chain::load("tests/stored/chain.json");
  const auto layer = mapping::Problem::load({"tests/stored/mapping-flat.yaml"});
  const auto graph = memory::Graph::load("tests/stored/graph.json");
  const Work works[] = {
      [&](const Control &control) { return calls.search({}, control).to_json(); },
      [&](const Control &control) { return checkpoint::solve(chain, 26, {}, control).to_json(); },
      [&](const Control &) { return layer.evaluate().to_json(); },
      [&](const Control &control) { return graph.plan({}, control).to_json(); },
  };
  for (const Work &work : works) {
    threads_share_a_handle(work);
    a_forked_child_works(work);
  }
  another_thread_cancels();
  an_exception_comes_back();
}
