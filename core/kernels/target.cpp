#include "shardgrad/core/kernels/target.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "shardgrad/core/kernels/target.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "shardgrad/core/error.h"

HWY_BEFORE_NAMESPACE();
namespace shardgrad::detail::HWY_NAMESPACE {
std::int64_t target_bit() { return HWY_TARGET; }
}  // namespace shardgrad::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardgrad::detail {
namespace {

HWY_EXPORT(target_bit);

std::string name_of(std::int64_t target) {
  return target == HWY_AVX3 ? "avx512" : target == HWY_AVX2 ? "avx2" : "baseline";
}

// Read once, because forcing a target changes Highway's answer.
const std::vector<std::int64_t>& supported() {
  static const std::vector<std::int64_t> targets = hwy::SupportedAndGeneratedTargets();
  return targets;
}

}  // namespace

std::vector<std::string> available_targets() {
  std::vector<std::string> names;
  for (const std::int64_t target : supported()) names.push_back(name_of(target));
  return names;
}

std::string current_target() { return name_of(HWY_DYNAMIC_DISPATCH(target_bit)()); }

void force_target(std::string_view name) {
  std::string choices;
  for (const std::int64_t target : supported()) {
    // DisableTargets would be undone by the next call of SupportedTargets.
    if (name_of(target) == name) return hwy::SetSupportedTargetsForTest(target);
    choices += " " + name_of(target);
  }
  fail<InputError>("this CPU cannot run the '{}' kernels; it has:{}", name, choices);
}

bool target_has_fma() {
  const std::int64_t target = HWY_DYNAMIC_DISPATCH(target_bit)();
  return (target & (HWY_AVX3 | HWY_AVX2 | HWY_NEON | HWY_NEON * 2)) != 0;
}

}  // namespace shardgrad::detail
#endif
