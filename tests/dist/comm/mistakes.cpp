// Loops in which the ranks fall out of step, for test_mistakes.py. Each ends its job, so none can be a case
// of a test program.

#include <map>
#include <thread>

#include "shardgrad/dist/run.h"
#include "shardgrad/optim/optimizer.h"

using namespace shardgrad;

namespace {

struct Loop {
  const Communicator& world;
  VariableStore store{world}, other_store{world};
  DynamicVariable a = store.dynamic_variable("a", 1), b = store.dynamic_variable("b", 1);
  DynamicVariable other_a = other_store.dynamic_variable("a", 1);
  Optimizer optimizer{store, Sgd()};
  bool is_last = world.rank() == world.size() - 1;
  Tensor ids = Tensor::of<Index>({1, 2, 3});

  void step() {
    Tape tape;
    const Var first = embedding_lookup(a, ids);
    optimizer.minimize(tape, first + embedding_lookup(b, ids));
  }
};

void make_mistake(const std::string& name, Loop& loop) {
  const Communicator& world = loop.world;
  const std::map<std::string, std::function<void()>> mistakes{
      {"variables", [&] { embedding_lookup(loop.is_last ? loop.b : loop.a, loop.ids); }},
      {"stores", [&] { (loop.is_last ? loop.other_a : loop.a).sparse_read(loop.ids); }},
      {"logging", [&] { return loop.is_last ? static_cast<void>(loop.a.size()) : loop.step(); }},
      {"roots", [&] { world.broadcast("text", loop.is_last ? world.rank() : 0); }},
      {"groups", [&, node = world.node()] { (loop.is_last ? node.min(1) : world.sum(1)); }},
      {"slow", [&] { std::this_thread::sleep_for(std::chrono::seconds(loop.is_last ? 2 : 0)); }},
  };
  mistakes.at(name)();
}

}  // namespace

int main(int /*argc*/, char** argv) {
  return run([&](const Communicator& world) {
    Loop loop{world};
    loop.step();
    if (argv[1] == std::string_view("uneven")) {
      if (!loop.is_last) return 0;
    } else {
      make_mistake(argv[1], loop);
    }
    loop.step();
    fmt::print("done\n");
    return 0;
  });
}
