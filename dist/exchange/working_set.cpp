#include "shardgrad/dist/exchange/working_set.h"

#include <cstring>

#include "shardgrad/core/base/profile.h"
#include "shardgrad/core/kernels/elementwise.h"
#include "shardgrad/core/parallel.h"

namespace shardgrad::detail {

void WorkingSet::begin(std::vector<Table*> tables, Index blocks) {
  tables_ = std::move(tables);
  blocks_ = blocks;
  if (tables_.empty()) return;
  const Context& context = *tables_.front()->about.context;
  ranks_ = context.communicator.size();
  rank_ = context.communicator.rank();
  stripes_ = context.stripes;
  wanted_.resize(blocks * tables_.size());
  for (Wanted& each : wanted_) {
    each.declared.clear();
    each.finder.reset();
    each.found.clear();
  }
  buffers_.resize(tables_.size());
  served_.resize(tables_.size() * stripes_);
  requests_.resize(served_.size());
  outgoing_.resize(ranks_);
}

std::size_t WorkingSet::number_of(const Table& table) const {
  const auto found = std::ranges::find(tables_, &table);
  if (found == tables_.end()) fail("variable '{}' is not in the store that is being run", table.about.name);
  return found - tables_.begin();
}

void WorkingSet::declare(Index block, const Table& table, const Tensor& ids) {
  wanted(block, number_of(table)).declared.push_back(ids);
}

void WorkingSet::route(Index block) {
  thread_local Deduplicator distinct;
  for (std::size_t t = 0; t < tables_.size(); ++t) {
    Wanted& w = wanted(block, t);
    Index total = 0;
    for (const Tensor& ids : w.declared) total += ids.size();
    distinct.reset(total);
    w.numbers.resize(total);
    std::uint32_t* next = w.numbers.data();
    for (const Tensor& ids : w.declared)
      distinct.add(ids.span<Index>(), std::exchange(next, next + ids.size()));
    w.distinct.assign(distinct.keys().begin(), distinct.keys().end());
    w.places.resize(w.distinct.size());
    tables_[t]->route(w.distinct, w.places.data());
    w.stripe_counts.assign(static_cast<std::size_t>(ranks_) * stripes_, 0);
    for (const std::uint32_t stripe : w.places) ++w.stripe_counts[stripe];
  }
}

void WorkingSet::lay_out_requests() {
  const Index header = 1 + std::ssize(tables_) * blocks_ * stripes_;
  for (Buffers& buffers : buffers_) {
    buffers.asked_starts.assign(1, 0);
    buffers.message_starts.clear();
  }
  for (Wanted& w : wanted_) w.stripe_starts.resize(w.stripe_counts.size());
  for (int owner = 0; owner < ranks_; ++owner) {
    std::vector<Index>& message = outgoing_[owner];
    if (std::ssize(message) < header) message.resize(header);
    Index* counts = message.data();
    *counts++ = blocks_;
    Index size = header;
    for (std::size_t t = 0; t < tables_.size(); ++t) {
      const Index start = buffers_[t].asked_starts.back();
      Index position = start;
      for (Index block = 0; block < blocks_; ++block) {
        Wanted& w = wanted(block, t);
        for (int stripe = owner * stripes_; stripe < (owner + 1) * stripes_; ++stripe) {
          w.stripe_starts[stripe] = static_cast<std::uint32_t>(position);
          position += * counts++ = w.stripe_counts[stripe];
        }
      }
      buffers_[t].asked_starts.push_back(position);
      buffers_[t].message_starts.push_back(size);
      size += (position - start) * (tables_[t]->counts_occurrences() ? 2 : 1);
    }
    message.resize(size);
  }
}

void WorkingSet::write_requests(Index block) {
  struct Cursor {
    Index* id;
    std::uint32_t position;
    Index occurrence_offset;
  };
  std::vector<Cursor> cursors(static_cast<std::size_t>(ranks_) * stripes_);
  for (std::size_t t = 0; t < tables_.size(); ++t) {
    Wanted& w = wanted(block, t);
    const Buffers& buffers = buffers_[t];
    for (std::size_t stripe = 0; stripe < cursors.size(); ++stripe) {
      const std::size_t owner = stripe / stripes_;
      const Index start = buffers.asked_starts[owner];
      cursors[stripe] = {
          outgoing_[owner].data() + buffers.message_starts[owner] + (w.stripe_starts[stripe] - start),
          w.stripe_starts[stripe], buffers.asked_starts[owner + 1] - start};
    }
    std::vector<std::uint32_t> occurrences;
    if (tables_[t]->counts_occurrences()) {
      occurrences.resize(w.distinct.size());
      for (const std::uint32_t number : w.numbers) ++occurrences[number];
    }
    for (std::size_t i = 0; i < w.distinct.size(); ++i) {
      Cursor& cursor = cursors[w.places[i]];
      if (!occurrences.empty()) cursor.id[cursor.occurrence_offset] = occurrences[i];
      *cursor.id++ = w.distinct[i];
      w.places[i] = cursor.position++;
    }
    for (std::uint32_t& number : w.numbers) number = w.places[number];
  }
}

void WorkingSet::read_requests() {
  for (Served& served : served_) served.segments.clear();
  for (Buffers& buffers : buffers_) buffers.served_starts.assign(1, buffers.asked_starts.back());
  for (int peer = 0; peer < ranks_; ++peer) {
    const Index* counts = incoming_[peer].data();
    const Index segments = *counts++ * stripes_;
    const Index* ids = counts + segments * std::ssize(tables_);
    for (std::size_t t = 0; t < tables_.size(); ++t, counts += segments) {
      Index total = 0;
      for (Index i = 0; i < segments; ++i) total += counts[i];
      const Index occurrence_offset = tables_[t]->counts_occurrences() ? total : 0;
      std::vector<Index>& starts = buffers_[t].served_starts;
      Index position = peer == rank_ ? buffers_[t].asked_starts[rank_] : starts.back();
      starts.push_back(starts.back() + (peer == rank_ ? 0 : total));
      if (starts.back() > UINT32_MAX)
        fail("variable '{}': a step is limited to 2^32 rows on a rank", tables_[t]->about.name);
      for (Index i = 0; i < segments; ++i) {
        served_[t * stripes_ + i % stripes_].segments.push_back({ids, ids + occurrence_offset,
                                                                 static_cast<std::uint32_t>(counts[i]),
                                                                 static_cast<std::uint32_t>(position)});
        ids += counts[i];
        position += counts[i];
      }
      ids += occurrence_offset;
    }
  }
}

void WorkingSet::deduplicate(Index number) {
  Served& served = served_[number];
  Request& request = requests_[number];
  Index total = 0;
  for (const Segment& segment : served.segments) total += segment.count;
  served.distinct.reset(total);
  served.numbers.resize(total);
  std::uint32_t* next = served.numbers.data();
  for (const Segment& segment : served.segments) {
    served.distinct.add({segment.ids, segment.count}, std::exchange(next, next + segment.count));
  }
  request.ids = served.distinct.keys();
  request.occurrences.clear();
  if (!tables_[number / stripes_]->counts_occurrences()) return;
  request.occurrences.resize(request.ids.size());
  next = served.numbers.data();
  for (const Segment& segment : served.segments) {
    for (std::uint32_t i = 0; i < segment.count; ++i) request.occurrences[*next++] += segment.occurrences[i];
  }
}

void WorkingSet::send_rows(Index number, std::size_t column) {
  Served& served = served_[number];
  const std::size_t table = number / stripes_;
  const RowView from = tables_[table]->column(static_cast<int>(number % stripes_), column),
                to = values(table);
  served.rows.resize(served.numbers.size());
  std::ranges::transform(served.numbers, served.rows.begin(),
                         [rows = requests_[number].rows.data()](std::uint32_t n) { return rows[n]; });
  const std::uint32_t* next = served.rows.data();
  for (const Segment& segment : served.segments) {
    gather_rows(from, {std::exchange(next, next + segment.count), segment.count}, to.row(segment.position));
  }
}

void WorkingSet::add_messages(const RowView& view, std::size_t table, Messages& asked,
                              Messages& served) const {
  const Buffers& buffers = buffers_[table];
  for (int peer = 0; peer < ranks_; ++peer) {
    if (peer == rank_) continue;
    asked.push_back({peer, {view.row(buffers.asked_starts[peer]), view.row(buffers.asked_starts[peer + 1])}});
    served.push_back(
        {peer, {view.row(buffers.served_starts[peer]), view.row(buffers.served_starts[peer + 1])}});
  }
}

void WorkingSet::pull(Access access, std::size_t column) {
  if (tables_.empty()) return;
  const Communicator& communicator = tables_.front()->communicator();
  {
    const PhaseTimer timer(Phase::route);
    lay_out_requests();
    parallel_for(blocks_, [&](Index block) { write_requests(block); });
  }
  communicator.all_to_all(outgoing_, incoming_);

  const PhaseTimer timer(Phase::serve);
  read_requests();
  Messages asked, served;
  for (std::size_t t = 0; t < tables_.size(); ++t) {
    Buffers& buffers = buffers_[t];
    const Index bytes_per_column = buffers.served_starts.back() * size_of(tables_[t]->about.dtype);
    buffers.value_width = column == kNoColumn ? 0 : tables_[t]->column_width(column);
    buffers.values.reserve(bytes_per_column * buffers.value_width);
    buffers.gradients.reserve(bytes_per_column * tables_[t]->width());
    add_messages(values(t), t, asked, served);
  }
  locate_rows(
      tables_, requests_, access, [&](Index i) { deduplicate(i); },
      [&](Index i) {
        if (column != kNoColumn) send_rows(i, column);
      });
  communicator.exchange(served, asked);
}

RowNumbers WorkingSet::positions(Index block, std::size_t table, const Tensor& ids) {
  Wanted& w = wanted(block, table);
  Index start = 0;
  for (const Tensor& declared : w.declared) {
    if (declared.bytes() == ids.bytes() && declared.size() == ids.size())
      return RowNumbers(w.numbers).subspan(start, ids.size());
    start += declared.size();
  }
  if (!w.finder) {
    w.finder.emplace().reset(std::ssize(w.distinct));
    for (const Index id : w.distinct) w.finder->add(id);
  }
  std::vector<std::uint32_t>& found = w.found.emplace_back();
  found.reserve(ids.size());
  for (const Index id : ids.span<Index>()) {
    const std::uint32_t number = w.finder->find(id);
    if (number == Deduplicator::kAbsent) {
      fail("variable '{}': id {} was looked up but not declared; add it in the model's declare()",
           tables_[table]->about.name, id);
    }
    found.push_back(w.places[number]);
  }
  return found;
}

RowView WorkingSet::values(std::size_t table) const {
  const Buffers& buffers = buffers_[table];
  return {buffers.values.data(), buffers.value_width, buffers.value_width, tables_[table]->about.dtype};
}

RowView WorkingSet::gradients(std::size_t table) const {
  const Index width = tables_[table]->width();
  return {buffers_[table].gradients.data(), width, width, tables_[table]->about.dtype};
}

void WorkingSet::zero_gradients(Index block) {
  for (std::size_t t = 0; t < tables_.size(); ++t) {
    if (!tables_[t]->about.trainable) continue;
    const Wanted& w = wanted(block, t);
    const RowView view = gradients(t);
    for (std::size_t stripe = 0; stripe < w.stripe_counts.size(); ++stripe) {
      if (w.stripe_counts[stripe] > 0)
        std::memset(view.row(w.stripe_starts[stripe]), 0, w.stripe_counts[stripe] * view.row_bytes());
    }
  }
}

void WorkingSet::plan_push(Messages& sends, Messages& receives) const {
  for (std::size_t t = 0; t < tables_.size(); ++t) {
    if (tables_[t]->about.trainable) add_messages(gradients(t), t, sends, receives);
  }
}

WorkingSet::Touched WorkingSet::sum_gradients(std::size_t table, int stripe) {
  Served& served = served_[table * stripes_ + stripe];
  std::vector<std::uint32_t>& rows = requests_[table * stripes_ + stripe].rows;
  served.first_positions.resize(rows.size() + 1);
  served.repeat_to.resize(served.numbers.size() + 1);
  served.repeat_from.resize(served.numbers.size() + 1);
  std::uint32_t *first = served.first_positions.data(), *to = served.repeat_to.data(),
                *from = served.repeat_from.data();
  const std::uint32_t* number = served.numbers.data();
  std::size_t seen = 0, repeats = 0;
  // Without branches, since whether an id is a repeat cannot be predicted.
  for (const Segment& segment : served.segments) {
    for (std::uint32_t position = segment.position; position < segment.position + segment.count;
         ++position, ++number) {
      const auto is_first = static_cast<std::size_t>(*number == seen);
      first[seen] = position;
      to[repeats] = *number;
      from[repeats] = position;
      seen += is_first;
      repeats += 1 - is_first;
    }
  }
  for (std::size_t i = 0; i < repeats; ++i) to[i] = first[to[i]];
  fold_rows(gradients(table), {to, repeats}, {from, repeats});

  const RowView sums = gradients(table);
  const bool finite = with_floating("gradient", sums.dtype, [&]<class T>() {
    return std::ranges::all_of(served.segments, [&](const Segment& segment) {
      return all_finite(sums.row_as<T>(segment.position), segment.count * sums.width);
    });
  });

  std::size_t kept = rows.size();
  if (tables_[table]->is_dynamic()) {
    kept = 0;
    for (std::size_t i = 0; i < rows.size(); ++i) {
      first[kept] = first[i];
      rows[kept] = rows[i];
      kept += rows[i] != 0 ? 1 : 0;
    }
  }
  return {{rows.data(), kept}, {first, kept}, finite};
}

ScratchSet::ScratchSet(Context& context, Index bytes) {
  constexpr Index kMostKeptBytes = Index{32} << 20;
  if (!context.scratch) context.scratch = std::make_shared<WorkingSet>();
  set_ = bytes > kMostKeptBytes ? std::make_shared<WorkingSet>() : context.scratch;
}

Tensor fetch_rows(Table& table, const Tensor& ids, Access access, std::size_t column) {
  Tensor rows = Tensor::empty({ids.size(), table.column_width(column)}, table.about.dtype);
  const ScratchSet set(*table.about.context, rows.byte_size());
  set->begin({&table}, 1);
  set->declare(0, table, ids);
  table.communicator().together([&] { set->route(0); });
  set->pull(access, column);
  gather_rows(set->values(0), set->positions(0, 0, ids), rows.bytes());
  return rows;
}

}  // namespace shardgrad::detail
