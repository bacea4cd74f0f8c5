#include "shardgrad/io/schema/shared_ids.h"

#include <map>

#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/log.h"
#include "shardgrad/io/schema/profile.h"

namespace shardgrad::detail {
namespace {

// Only rows in which the lists have entries count.
double share_of_equal_lengths(const std::vector<Index>& a, const std::vector<Index>& b) {
  Index filled = 0, equal = 0;
  for (std::size_t row = 0; row < a.size(); ++row) {
    // One missing entry is written as an empty cell.
    if (a[row] + b[row] <= 1) continue;
    ++filled;
    equal += a[row] == b[row] ? 1 : 0;
  }
  return filled == 0 ? 1 : share_of(equal, filled);
}

// The share of `some`'s ids that `other` has too, over the share that it would have if both came from one
// stock. A sample misses about as many of its own column's ids as it holds only once.
double overlap(const ColumnSample& some, const ColumnSample& other) {
  constexpr Index kFewestMatches = 20;
  Index matches = 0;
  for (const ColumnSample::Id& id : some.ids)
    matches += other.hashes.find(id.hash) != Deduplicator::kAbsent ? id.count() : 0;
  const Index seen_once = std::ranges::count(other.ids, 1, &ColumnSample::Id::count);
  if (matches < kFewestMatches) return 0;
  return share_of(matches, some.ids_seen) / share_of(other.ids_seen - seen_once + 1, other.ids_seen);
}

}  // namespace

void apply_shares(const std::vector<Sharing>& shares, DataSchema& schema) {
  std::map<int, int> owners;
  for (const auto& [name, owner_name] : shares) {
    const int owner = schema.require(owner_name, setting("share"));
    if (owners.emplace(schema.require(name, setting("share")), owner).first->second != owner)
      refuse("`share` gives column {} the ids of two others", quote(name));
  }
  for (auto [column, owner] : owners) {
    for (std::size_t hops = 0; owners.contains(owner); ++hops) {
      if (hops == owners.size())
        refuse("`share` leads from column {} in a circle; one column must keep its own ids",
               quote(schema.columns[column].name));
      owner = owners[owner];
    }
    schema.columns[column].shares = schema.columns[owner].name;
  }
}

void line_up_lists(const RowSample& sample, DataSchema& schema) {
  std::map<std::string, int> lists;  // by name, so that the order of a file's columns does not matter
  for (int c = 0; c < std::ssize(schema.columns); ++c) {
    if (schema.columns[c].role == Role::list && !schema.columns[c].shares.empty())
      lists[lower(schema.columns[c].name)] = c;
  }
  if (lists.size() < 2) return;
  std::map<int, std::vector<Index>> lengths;
  const ColumnReader reader(sample.source(), schema, Labels::optional);
  const ColumnReader::Visitor measure = [&](int c, const Cell& cell) {
    const Column& column = schema.columns[c];
    if (column.role != Role::list) return;
    Index& length = lengths[c].emplace_back();
    for_each_list_entry(cell, column.list_separator, column.spelling,
                        [&](std::string_view id) { length += id != column.padding ? 1 : 0; });
  };
  sample.for_each_run([&](std::span<const Row> rows) { reader.read(rows, measure); }, kProfiledRows);

  std::vector<std::vector<int>> groups;
  for (const auto& [name, c] : lists) {
    Column& column = schema.columns[c];
    const auto agreement = [&, own = c](const std::vector<int>& group) {
      const bool repeats_ids = std::ranges::any_of(
          group, [&](int other) { return schema.columns[other].shares == column.shares; });
      return repeats_ids ? 0 : share_of_equal_lengths(lengths[own], lengths[group.front()]);
    };
    const auto best = std::ranges::max_element(groups, {}, agreement);
    if (best == groups.end() || agreement(*best) < 0.8) {
      groups.push_back({c});
      continue;
    }
    column.lines_up_with = schema.columns[best->front()].name;
    if (agreement(*best) < 1) {
      warn(
          fmt::format("the lists {} and {} differ in length in {:.2g}% of the rows, where they are lined up "
                      "at their ends; leave an unknown entry empty, as in a||c",
                      quote(column.lines_up_with), quote(column.name), 100 * (1 - agreement(*best))));
    }
    best->push_back(c);
  }
  for (const std::vector<int>& group : groups) {
    Index shortest = 0;
    for (const int c : group) {
      if (const Index last = schema.columns[c].keep_last; last > 0)
        shortest = shortest == 0 ? last : std::min(shortest, last);
    }
    for (const int c : group) schema.columns[c].keep_last = shortest;
  }
}

std::vector<Sharing> likely_shares(const RowSample& sample, const DataSchema& schema) {
  const auto is_unshared_list = [](const Column& column) {
    return column.role == Role::list && column.shares.empty();
  };
  if (is_sparse(schema.format) || std::ranges::none_of(schema.columns, is_unshared_list)) return {};
  const DataSample cells(sample, schema, RowSample::kMostRows);
  std::vector<Sharing> found;
  for (const Column& list : schema.columns) {
    if (!is_unshared_list(list)) continue;
    const ColumnSample& tokens = cells.columns.at(lower(list.name));
    for (const Column& field : schema.columns) {
      if (!field.has_ids() || field.role == Role::list || !field.shares.empty()) continue;
      // Both ways, since 1 to 20 are also among the numbers of 5,000 users.
      const ColumnSample& ids = cells.columns.at(lower(field.name));
      if (overlap(tokens, ids) > 0.5 && overlap(ids, tokens) > 0.5) found.emplace_back(list.name, field.name);
    }
  }
  return found;
}

}  // namespace shardgrad::detail
