#include "shardgrad/dist/exchange/hop.h"

#include "shardgrad/core/parallel.h"

namespace shardgrad::detail {

void Hop::ask(const Communicator& peers, Outbox& outbox, std::span<Index> votes) {
  peers_ = peers;
  outbox_ = &outbox;
  for (std::vector<Index>& message : outbox.messages)
    message.insert(message.end(), votes.begin(), votes.end());
  peers.all_to_all(outbox.messages, received_);
  std::ranges::fill(votes, 0);
  for (std::vector<Index>& message : received_) {
    std::ranges::transform(votes, std::span(message).last(votes.size()), votes.begin(), std::plus());
    message.resize(message.size() - votes.size());
  }
  // The requests may be sent again.
  std::swap(outbox.messages[peers.rank()], received_[peers.rank()]);
  for (int peer = 0; peer < peers.size(); ++peer) {
    if (peer != peers.rank()) outbox.messages[peer].resize(outbox.messages[peer].size() - votes.size());
  }
}

bool Hop::read_requests(std::span<Table* const> tables, int lanes) {
  const auto message_of = [&](int peer) -> const std::vector<Index>& {
    return peer == peers_.rank() ? outbox_->messages[peer] : received_[peer];
  };
  for (int peer = 0; peer < peers_.size(); ++peer) {
    if (message_of(peer).empty()) return false;
  }
  tables_.assign(tables.begin(), tables.end());
  buffers_.resize(tables.size());
  for (std::size_t t = 0; t < tables.size(); ++t) buffers_[t].served_starts = {outbox_->places[t]};
  requests_.clear();
  for (int peer = 0; peer < peers_.size(); ++peer) {
    const bool is_own = peer == peers_.rank();
    requests_.push_back(read_request(message_of(peer), tables, lanes));
    for (std::size_t t = 0; t < tables.size(); ++t) {
      TableRequest& request = requests_.back()[t];
      std::vector<Index>& starts = buffers_[t].served_starts;
      request.place = is_own ? outbox_->peer_starts[t][peer] : starts.back();
      starts.push_back(starts.back() + (is_own ? 0 : std::ssize(request.ids)));
      // No `Error`, since those of a step are thrown on all ranks.
      if (starts.back() > UINT32_MAX)
        throw std::length_error(
            fmt::format("variable '{}': a step is limited to 2^32 rows on a rank", tables[t]->about.name));
    }
  }
  return true;
}

void Hop::reserve(std::size_t column) {
  for (std::size_t t = 0; t < tables_.size(); ++t) {
    const Table& table = *tables_[t];
    Buffers& buffers = buffers_[t];
    const Index bytes_per_column = buffers.served_starts.back() * size_of(table.about.dtype);
    buffers.value_width = column == kNoColumn ? 0 : table.column_width(column);
    buffers.is_bf16 = column == 0 && peers_.size() > 1 && table.has_bf16_rows();
    const std::byte* before = buffers.values.data();
    buffers.values.reserve_anew(bytes_per_column * buffers.value_width);
    // All stripes write to every page, and would wait for each new one in turn.
    const Index asked_bytes = outbox_->peer_starts[t].back() * values(t).row_bytes();
    parallel_for(buffers.values.data() == before ? 0 : asked_bytes / Index{kHugePage},
                 [&](Index page) { buffers.values.data()[page * kHugePage] = {}; });
    buffers.gradients.reserve_anew(bytes_per_column * table.width());
    if (buffers.is_bf16) buffers.halves.reserve_anew(bytes_per_column / 2 * table.width());
  }
}

RowView Hop::values(std::size_t table) const {
  const Buffers& buffers = buffers_[table];
  return {buffers.values.data(), buffers.value_width, buffers.value_width, tables_[table]->about.dtype};
}

RowView Hop::gradients(std::size_t table) const {
  const Index width = tables_[table]->width();
  return {buffers_[table].gradients.data(), width, width, tables_[table]->about.dtype};
}

void Hop::zero_values() const {
  for (std::size_t t = 0; t < tables_.size(); ++t)
    std::fill(values(t).row(0), values(t).row(buffers_[t].served_starts.back()), std::byte{0});
}

void Hop::add_messages(std::byte* rows, Index row_bytes, std::size_t table, Messages& asked,
                       Messages& served) const {
  const auto part = [&](const std::vector<Index>& starts, int peer) {
    return Communicator::Message{peer,
                                 {rows + starts[peer] * row_bytes, rows + starts[peer + 1] * row_bytes}};
  };
  for (int peer = 0; peer < peers_.size(); ++peer) {
    if (peer == peers_.rank()) continue;
    asked.push_back(part(outbox_->peer_starts[table], peer));
    served.push_back(part(buffers_[table].served_starts, peer));
  }
}

void Hop::send_rows() {
  // Calls convert(floats, their upper halves, count) for the 16-bit rows that this rank serves, or has asked
  // for.
  const auto for_bf16_parts = [&](bool are_served, const auto& convert) {
    for (std::size_t t = 0; t < tables_.size(); ++t) {
      const Buffers& buffers = buffers_[t];
      const std::vector<Index>& starts = are_served ? buffers.served_starts : outbox_->peer_starts[t];
      parallel_for(buffers.is_bf16 ? peers_.size() : 0, [&](Index peer) {
        const Index first = starts[peer] * buffers.value_width, end = starts[peer + 1] * buffers.value_width;
        if (peer != peers_.rank())
          convert(buffers.values.as<std::uint32_t>() + first, buffers.halves.as<std::uint16_t>() + first,
                  end - first);
      });
    }
  };
  Messages asked, served;
  for (std::size_t t = 0; t < tables_.size(); ++t) {
    const Buffers& buffers = buffers_[t];
    add_messages((buffers.is_bf16 ? buffers.halves : buffers.values).data(),
                 values(t).row_bytes() / (buffers.is_bf16 ? 2 : 1), t, asked, served);
  }
  // The floats were widened from 16 bits, so nothing is rounded.
  for_bf16_parts(true, [](const std::uint32_t* floats, std::uint16_t* halves, Index count) {
    std::transform(floats, floats + count, halves, [](std::uint32_t bits) { return bits >> 16; });
  });
  peers_.exchange(served, asked);
  for_bf16_parts(false, [](std::uint32_t* floats, const std::uint16_t* halves, Index count) {
    std::transform(halves, halves + count, floats, [](std::uint32_t bits) { return bits << 16; });
  });
}

void Hop::plan_push(Messages& sends, Messages& receives) const {
  for (std::size_t t = 0; t < tables_.size(); ++t) {
    if (tables_[t]->about.trainable)
      add_messages(gradients(t).base, gradients(t).row_bytes(), t, sends, receives);
  }
}

}  // namespace shardgrad::detail
