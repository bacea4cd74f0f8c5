#pragma once

// What the tests of checkpoints and vector files share.

#include <fstream>
#include <numeric>

#include "shardgrad/io/checkpoint.h"
#include "support/harness.h"

namespace shardgrad::test {

/// Runs `work` on the first `count` ranks, while the others wait.
inline void on_ranks(int count, const std::function<void(const Communicator&)>& work) {
  const Communicator some = world().split(world().rank() < count ? 0 : 1);
  if (world().rank() < count) work(some);
  world().barrier();
}

/// 0, 1, 2 and so on from `first`, in that shape.
inline Tensor counting(const Shape& shape, double first = 0, DType dtype = DType::float32) {
  std::vector<double> values(shape.size());
  std::iota(values.begin(), values.end(), first);
  return Tensor::of(shape, values).cast(dtype);
}

inline std::vector<double> numbers(const Tensor& tensor) {
  return tensor.cast(DType::float64).to_vector<double>();
}
inline std::vector<double> numbers(const AnyVariable& variable) {
  return numbers(Variable(variable).to_tensor());
}

inline std::string read_file(const std::filesystem::path& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

/// A collective, in which the first rank writes.
inline std::string write_file(const Communicator& ranks, const std::filesystem::path& path,
                              const std::string& bytes) {
  ranks.barrier();
  if (ranks.rank() == 0) std::ofstream(path, std::ios::binary) << bytes;
  ranks.barrier();
  return path;
}

/// The names in a folder, in order.
inline std::vector<std::string> names_in(const std::filesystem::path& folder) {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(folder))
    names.push_back(entry.path().filename());
  std::ranges::sort(names);
  return names;
}

}  // namespace shardgrad::test
