#include <bit>
#include <cstring>

#include "shardgrad/apps/ctr/network/statistic_tables.h"
#include "shardgrad/apps/programs/tool/commands.h"
#include "shardgrad/apps/runs/run_paths.h"
#include "shardgrad/core/base/strings.h"
#include "shardgrad/dist/table/table.h"
#include "shardgrad/io/checkpoint.h"

namespace shardgrad::tool {
namespace {

using namespace detail;
using shardgrad::detail::open_model;

struct Difference {
  Index values = 0;
  double largest = 0;

  void add(const std::byte* a, const std::byte* b, const RowView& view) {
    if (std::memcmp(a, b, view.row_bytes()) == 0) return;
    with_type(view.dtype, [&]<class T>() {
      for (Index at = 0; at < view.row_bytes(); at += sizeof(T)) {
        if (std::memcmp(a + at, b + at, sizeof(T)) == 0) continue;
        const double gap = std::abs(static_cast<double>(*reinterpret_cast<const T*>(a + at)) -
                                    static_cast<double>(*reinterpret_cast<const T*>(b + at)));
        ++values;
        largest = std::max(largest, std::isnan(gap) ? HUGE_VAL : gap);
      }
    });
  }
};

// Both tables are laid out alike, so each rank compares the rows that it owns.
std::vector<std::string> compare_rows(const Table& a, Table& b) {
  const Communicator& world = a.communicator();
  std::vector<Difference> differences(1 + a.slots().size());
  Index rows = 0, shared = 0;
  a.for_each_piece({.columns = differences.size()}, [&](const Piece& piece) {
    Request request{.ids = piece.ids.span<Index>()};
    b.find(0, request, Access::read);
    for (Index i = 0; i < piece.ids.size(); ++i, ++rows) {
      if (b.is_dynamic() && request.rows[i] == 0) continue;
      ++shared;
      for (std::size_t c = 0; c < differences.size(); ++c) {
        const std::size_t other = c == 0 ? 0 : b.find_slot(a.slots()[c - 1].name);
        if (c > 0 && (other == 0 || b.column_width(other) != a.column_width(c))) continue;
        const RowView view = b.column(0, other);
        differences[c].add(piece.columns[c].bytes() + i * view.row_bytes(), view.row(request.rows[i]), view);
      }
    }
  });
  std::vector<std::string> findings;
  if (a.is_dynamic()) {
    const Index only_a = world.sum(rows - shared), only_b = world.sum(b.local_size() - shared);
    if (only_a + only_b > 0)
      findings.push_back(fmt::format("{} keys only in A, {} only in B", only_a, only_b));
  }
  for (std::size_t c = 0; c < differences.size(); ++c) {
    const Index values = world.sum(differences[c].values);
    const auto largest = std::bit_cast<double>(world.max(std::bit_cast<Index>(differences[c].largest)));
    if (values > 0)
      findings.push_back(fmt::format("{} {} differ, by up to {:.3g}", values,
                                     c == 0 ? "weights" : "values of slot " + a.slots()[c - 1].name,
                                     largest));
  }
  return findings;
}

std::vector<std::string> compare(const Checkpoint& a, const SavedVariable* in_a, const Checkpoint& b,
                                 const SavedVariable* in_b, const Communicator& world) {
  if (in_a == nullptr || in_b == nullptr) return {in_a == nullptr ? "only in B" : "only in A"};
  const auto kind = [](const SavedVariable& saved) {
    return fmt::format("{} {}", to_string(saved.dtype),
                       to_string(saved.dynamic ? saved.shape.with(0, Shape::kUnknown) : saved.shape));
  };
  if (kind(*in_a) != kind(*in_b)) return {fmt::format("{} in A, but {} in B", kind(*in_a), kind(*in_b))};
  // A model has no slots, and still equals the checkpoint that it came from.
  const bool with_slots = !in_a->slots.empty() && !in_b->slots.empty();
  if (ctr::detail::StatisticTables::are_slices(in_a->name) && (in_a->shape[0] == 0 || in_b->shape[0] == 0))
    return {};
  const auto load = [&](const Checkpoint& checkpoint) {
    const VariableStore store(world, {.partitioner = fixed_shards(world.size()), .threads = 1});
    return checkpoint.load(store, in_a->name, with_slots);
  };
  const AnyVariable first = load(a), second = load(b);
  std::vector<std::string> findings = compare_rows(*first.table(), *second.table());
  if (with_slots && in_a->slots != in_b->slots)
    findings.push_back(
        fmt::format("slots {} in A, but {} in B", joined(in_a->slots, ", "), joined(in_b->slots, ", ")));
  return findings;
}

}  // namespace

int diff(const Call& call) {
  std::string path_a, path_b;
  cli::SettingTable flags;
  flags.add_positional("A", &path_a, "a checkpoint, a model or a run folder");
  flags.add_positional("B", &path_b, "another");
  if (!call.read(flags)) return 0;
  const Checkpoint a = open_model(path_a, call.world);
  const Checkpoint b = open_model(path_b, call.world);
  const std::vector<SavedVariable> in_a = a.variables(), in_b = b.variables();
  std::map<std::string, std::pair<const SavedVariable*, const SavedVariable*>> pairs;
  for (const SavedVariable& variable : in_a) pairs[variable.name].first = &variable;
  for (const SavedVariable& variable : in_b) pairs[variable.name].second = &variable;

  Index differing = 0;
  for (const auto& [name, pair] : pairs) {
    const std::vector<std::string> findings = compare(a, pair.first, b, pair.second, call.world);
    differing += findings.empty() ? 0 : 1;
    if (!findings.empty() && call.speaks()) fmt::print("{}: {}\n", printable(name), joined(findings, "; "));
  }
  if (call.speaks()) fmt::print("{} of {} variables differ\n", differing, pairs.size());
  return differing == 0 ? 0 : 1;
}

}  // namespace shardgrad::tool
