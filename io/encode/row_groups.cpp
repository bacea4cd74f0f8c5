#include "shardgrad/io/encode/row_groups.h"

#include <mutex>

#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/base/hash.h"
#include "shardgrad/io/sources/order.h"

namespace shardgrad::detail {
namespace {

struct GroupRun {
  Index group;
  RowRange rows;
  bool operator<(const GroupRun& other) const {
    return std::pair(group, rows.begin) < std::pair(other.group, other.rows.begin);
  }
};

// A bad row is a group of its own, so that it is reported when a block meets it.
std::vector<GroupRun> runs_in(RowRange piece, const Encoder& encoder) {
  thread_local RowBuffer buffer;
  encoder.source().read({&piece, 1}, buffer);
  const Examples examples = encoder.encode(buffer.rows);
  std::vector<GroupRun> runs;
  auto bad = examples.bad.begin();
  for (Index row = piece.begin, good = 0; row < piece.end; ++row) {
    const bool is_bad = bad != examples.bad.end() && bad->row.number == row;
    const Index group = is_bad ? (bad++)->row.number : examples.groups.data<Index>()[good++];
    if (runs.empty() || runs.back().group != group) runs.push_back({group, {row, row}});
    ++runs.back().rows.end;
  }
  return runs;
}

}  // namespace

RowGroups::RowGroups(const Encoder& encoder, const Communicator& world) : encoder_(&encoder) {
  std::vector<GroupRun> mine, all;
  std::mutex mutex;
  for_each_piece(encoder.source(), world, [&](RowRange piece) {
    const std::vector<GroupRun> found = runs_in(piece, encoder);
    const std::scoped_lock lock(mutex);
    mine.insert(mine.end(), found.begin(), found.end());
  });
  for (const std::vector<GroupRun>& some : world.all_gather(std::move(mine)))
    all.insert(all.end(), some.begin(), some.end());
  std::sort(all.begin(), all.end());
  for (auto run = all.begin(); run != all.end();) {
    const GroupRun first = *run;
    Index rows = 0;
    for (; run != all.end() && run->group == first.group; ++run) {
      rows += run->rows.end - run->rows.begin;
      run->group = first.rows.begin;
    }
    largest_ = std::max(largest_, rows);
  }
  if (largest_ > kMostRows)
    refuse("`group_by`: a group has {} rows, more than the limit of {} for ranking", largest_, kMostRows);
  std::sort(all.begin(), all.end());
  for (const GroupRun& run : all) {
    if (run.group == run.rows.begin) starts_.push_back(std::ssize(runs_));
    runs_.push_back(run.rows);
  }
  starts_.push_back(std::ssize(runs_));
}

Index RowGroups::group_at(Index place) const {
  const Index rows = encoder_->source().size();
  return static_cast<Index>((Wide(size()) * place + rows - 1) / rows);
}

RowChoice RowGroups::where(const std::function<bool(Index, Index)>& is_chosen) const {
  std::vector<RowRange> chosen;
  for (Index group = 0; group < size(); ++group) {
    if (is_chosen(group, runs_[starts_[group]].begin))
      chosen.insert(chosen.end(), runs_.begin() + starts_[group], runs_.begin() + starts_[group + 1]);
  }
  return RowChoice::of(encoder_->source().size(), chosen);
}

std::span<Row> RowGroups::read(RowRange places, const std::optional<Random>& shuffle) const {
  std::vector<RowRange> ranges;
  for (Index i = group_at(places.begin); i < group_at(places.end); ++i) {
    const Index group = shuffle ? permute(i, size(), *shuffle) : i;
    for (Index run = starts_[group]; run < starts_[group + 1]; ++run) {
      if (ranges.empty() || ranges.back().end != runs_[run].begin) ranges.push_back(runs_[run]);
      ranges.back().end = runs_[run].end;
    }
  }
  thread_local RowBuffer buffer;
  encoder_->source().read(ranges, buffer);
  return buffer.rows;
}

Examples RowGroups::encode(std::span<const Row> rows) const {
  Examples examples = encoder_->encode(rows);
  const Index* groups = examples.groups.data<Index>();
  for (Index e = 0; e <= examples.size; ++e) {
    if (e == 0 || e == examples.size || groups[e] != groups[e - 1]) examples.group_splits.push_back(e);
  }
  return examples;
}

}  // namespace shardgrad::detail
