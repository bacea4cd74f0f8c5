#include "dist/scenarios.h"

#include <rapidcheck.h>

#include <sstream>

#include "shardgrad/core/random.h"
#include "support/harness.h"

namespace shardgrad::test {

void for_all_scenarios(const std::function<void(const Scenario&)>& property) {
  // With one seed and one verdict, all ranks make and shrink the same scenarios.
  rc::detail::TestParams params = rc::detail::configuration().testParams;
  params.seed = world().min(static_cast<Index>(params.seed));
  params.maxSize = 40;
  using Steps = std::vector<std::pair<std::uint32_t, std::vector<std::uint8_t>>>;
  const auto run = [&] {
    const auto any_number = rc::gen::resize(rc::kNominalSize, rc::gen::arbitrary<std::uint32_t>());
    const auto any_id = rc::gen::resize(rc::kNominalSize, rc::gen::arbitrary<std::uint8_t>());
    Scenario scenario{*any_number.as("setup"), {}};
    const auto any_step = rc::gen::pair(any_number, rc::gen::container<std::vector<std::uint8_t>>(any_id));
    for (const auto& [choices, ids] : *rc::gen::container<Steps>(any_step).as("steps")) {
      scenario.steps.push_back({choices, {ids.begin(), ids.end()}});
    }
    property(scenario);
  };
  const rc::detail::TestResult result = rc::detail::checkTestable(run, rc::detail::TestMetadata(), params);
  std::ostringstream message;
  rc::detail::printResultMessage(result, message);
  EXPECT_TRUE(result.is<rc::detail::SuccessResult>()) << "seed=" << params.seed << "\n" << message.str();
}

void require(const Communicator& ranks, bool holds, std::string_view what) {
  ranks.together([&] {
    if (!holds) fail("on rank {} of {}, the model disagrees about {}", ranks.rank(), ranks.size(), what);
  });
}

Tensor small_numbers(const Shape& shape, std::uint64_t seed, DType dtype) {
  std::vector<Index> values(shape.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    const auto draw = static_cast<Index>(Random(seed).below(8, i));
    values[i] = draw < 4 ? draw - 4 : draw - 3;
  }
  return Tensor::of(shape, values).cast(dtype);
}

}  // namespace shardgrad::test
