#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace shardgrad::detail {

/// The instruction sets that kernels can use on this CPU, best first: avx512, avx2, baseline.
std::vector<std::string> available_targets();
std::string current_target();

/// Makes all kernels use `name`. Not safe while kernels run.
void force_target(std::string_view name);

/// Whether the current target fuses multiply and add. Targets that agree on this give the same bits.
bool target_has_fma();

}  // namespace shardgrad::detail
