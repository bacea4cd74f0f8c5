// Lists of ids, and free text as the list of its words. Each entry weighs one over the length of its list.
// A word counts in full, as an id does, and only in a text longer than a title by the root of that length.

#include <set>

#include "shardgrad/io/schema/kinds/kind.h"

namespace shardgrad::detail {
namespace {

constexpr Index kProfiledIdsOfAList = 16;

class ListKind final : public ColumnKind {
 public:
  void survey(const Column& column, const Cell& cell, const DataSchema& schema,
              ColumnSurvey& seen) const override {
    if (is_sparse(schema.format) || column.has_words()) return;
    std::vector<std::string> entries;
    for_each_list_entry(cell, column.list_separator, Spelling::text,
                        [&](std::string_view id) { entries.emplace_back(id); });
    std::set<std::string_view> usual;
    for (const std::string& entry : entries) {
      if (is_one_of(entry, {"", "0", "-1", "pad", "<pad>", "[pad]"})) usual.insert(entry);
    }
    for (const std::string_view padding : usual) {
      const auto is_item = [&](const std::string& entry) { return entry != padding; };
      const Index count = std::ranges::count(entries, padding),
                  at_an_end =
                      std::max(std::ranges::find_if(entries, is_item) - entries.begin(),
                               std::find_if(entries.rbegin(), entries.rend(), is_item) - entries.rbegin());
      ColumnSurvey::Padding& tally = seen.paddings[std::string(padding)];
      tally.at_an_end += at_an_end == count && count > 1 ? 1 : 0;
      tally.within += at_an_end < count ? 1 : 0;
    }
  }

  // An item would stand among the others too, and would seldom come several times in a row.
  void fit(ColumnSurvey& seen, const DataSchema& /*schema*/, Index /*rows*/, Column& column) const override {
    for (const auto& [padding, tally] : seen.paddings) {
      if (tally.at_an_end * kCellsPerSlip > seen.cells && tally.within * kCellsPerSlip < tally.at_an_end)
        column.padding = padding;
    }
  }

  void inherit(const DataSchema& /*earlier*/, const Column& before, Column& column) const override {
    if (!column.padding) column.padding = before.padding;
  }

  Inputs::Slots add_inputs(const Column& column, const DataSchema& /*schema*/,
                           Inputs& inputs) const override {
    return {.list = add_input(inputs.lists, lower(column.name))};
  }

  std::vector<std::string> details(const Column& column) const override {
    std::vector<std::string> all = id_kind().details(column);
    if (!column.lines_up_with.empty()) all.push_back("lined up with " + column.lines_up_with);
    if (column.padding) all.push_back("padded with " + (column.padding->empty() ? "gaps" : *column.padding));
    if (column.keep_last > 0) all.push_back(fmt::format("last {}", column.keep_last));
    return all;
  }

  std::optional<Index> profiled_ids(const Column& /*column*/) const override { return kProfiledIdsOfAList; }

  void profile(const Column& column, const Cell& cell, ColumnSample& sample) const override {
    Index length = 0;
    for_each_list_id(cell, column.list_separator, column.spelling, [&](std::string_view id) {
      if (id != column.padding && length++ < kProfiledIdsOfAList) sample.add_id(id);
    });
    sample.list_entries += length;
    if (NumberText buffer; length > 0) sample.add_filled(spelled(cell, buffer));
  }

  Verdict encode(const ColumnPlan& plan, const Cell& cell, RowFeatures& row) const override {
    const Column& column = *plan.column;
    thread_local std::vector<std::optional<Index>> reused;
    std::vector<std::optional<Index>>& keys = reused;  // nothing for a gap
    keys.clear();
    NumberText buffer;
    Index ids = 0;
    std::string_view flaw;
    const bool is_whole =
        for_each_list_entry(cell, column.list_separator, plan.spelling, [&](std::string_view id) {
          if (id == column.padding) return;
          if (id.size() > kMostIdBytes) flaw = kOverlongId;
          if (id.size() > 4 && id[id.size() - 3] == '+' && is_rounded(Cell::of(id))) flaw = kRoundedId;
          if (!column.shares.empty() && !id.empty()) id = plain_id(id, plan.spelling, false, buffer);
          ids += id.empty() ? 0 : 1;
          if (std::ssize(keys) <= 2 * kMostListEntries)
            keys.push_back(id.empty() ? std::nullopt : std::optional(key_of(id, plan.seed)));
        });
    if (!is_whole)
      return row.reject(plan, cell.text,
                        "is a list whose middle NumPy has left out; write it with .tolist()");
    if (!flaw.empty())
      return row.reject(plan, spelled(cell, buffer), fmt::format("has an entry that {}", flaw));
    if (ids > kMostListEntries || std::ssize(keys) > 2 * kMostListEntries)
      return row.reject(plan, spelled(cell, buffer),
                        fmt::format("has more entries than the limit of {}", kMostListEntries));

    auto& [entries, gaps] = row.lists[plan.slots.list];
    const std::size_t kept =
        column.keep_last > 0 ? std::min<std::size_t>(column.keep_last, keys.size()) : keys.size();
    for (const std::optional<Index>& key : std::span(keys).last(kept)) {
      if (key) {
        entries.emplace_back(*key, 0.0F);
      } else {
        gaps.push_back(std::ssize(entries));
      }
    }
    const auto length = static_cast<float>(entries.size());
    constexpr float kTitleWords = 8;
    const float divisor = column.has_words() ? std::sqrt(std::max(1.0F, length / kTitleWords)) : length;
    for (auto& entry : entries) entry.second = 1 / divisor;
    return Verdict::ok;
  }
};

}  // namespace

const ColumnKind& list_kind() {
  static const ListKind kind;
  return kind;
}

}  // namespace shardgrad::detail
