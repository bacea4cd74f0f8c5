#pragma once

// Property tests over ranks. RapidCheck makes and shrinks scenarios, to which each test gives a meaning.

#include <functional>
#include <string_view>
#include <utility>
#include <vector>

#include "shardgrad/core/tensor.h"
#include "shardgrad/dist/communicator.h"

namespace shardgrad::test {

/// Deals small choices out of one number. A number that has shrunk to 0 makes the first choice of all.
class Choices {
 public:
  explicit Choices(std::uint32_t number) : rest_(number) {}
  int below(std::size_t bound) { return static_cast<int>(std::exchange(rest_, rest_ / bound) % bound); }

 private:
  std::uint32_t rest_;
};

struct Step {
  std::uint32_t choices;
  std::vector<Index> ids;  ///< from 0 to 255
};

struct Scenario {
  std::uint32_t setup;
  std::vector<Step> steps;
};

/// Fails the test with the smallest scenario found for which `property` throws, as it must on all ranks or
/// none. RC_PARAMS sets the seed and the number of scenarios.
void for_all_scenarios(const std::function<void(const Scenario&)>& property);

/// A collective that throws on all ranks unless `holds` on all.
void require(const Communicator& ranks, bool holds, std::string_view what);

/// Whole numbers from -4 to 4 but 0, whose sums are exact in any order.
Tensor small_numbers(const Shape& shape, std::uint64_t seed, DType dtype);

}  // namespace shardgrad::test
