#include "shardgrad/io/tensorboard.h"

#include <array>
#include <bit>
#include <cfloat>
#include <chrono>
#include <cmath>
#include <cstring>
#include <set>

#include "shardgrad/core/error.h"
#include "shardgrad/dist/layers.h"
#include "shardgrad/dist/table/fixed_table.h"
#include "shardgrad/io/files/crc32c.h"
#include "shardgrad/io/files/folders.h"

namespace shardgrad {
namespace {

using detail::File;

// Protocol buffers, of which TensorBoard's few messages need only this. The numbers that are passed as
// `field` come from TensorFlow's event.proto, summary.proto, node_def.proto and attr_value.proto.

template <class T>
std::string raw(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

std::string varint(std::uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

std::string integer(int field, Index value) { return varint(field << 3) + varint(value); }
std::string real(int field, double value) { return varint(field << 3 | 1) + raw(value); }
std::string message(int field, std::string_view bytes) {
  return varint(field << 3 | 2) + varint(bytes.size()) + std::string(bytes);
}
std::string summary(std::string_view tag, const std::string& value) {
  return message(5, message(1, message(1, tag) + value));
}

constexpr std::string_view kFilePrefix = "events.out.tfevents.";
constexpr std::string_view kFileSuffix = ".shardgrad";
constexpr Index kFrameBytes = 16;

// Keeps the whole events up to `last_step`. Each starts with its time and then its step.
void cut_after(const File& file, Index last_step) {
  Index kept = 0;
  for (const Index size = file.size(); kept + kFrameBytes < size;) {
    const std::string head = file.read_text(kept, 32);
    std::uint64_t length = 0, step = 0;
    std::memcpy(&length, head.data(), sizeof length);
    if (length > static_cast<std::uint64_t>(size - kept - kFrameBytes) ||
        head.substr(8, 4) != raw(detail::masked_crc32c(raw(length))))
      break;
    for (std::size_t at = 22; at < head.size(); ++at) {
      step |= (static_cast<std::uint64_t>(head[at]) & 0x7F) << (7 * (at - 22));
      if ((head[at] & 0x80) == 0) break;
    }
    if (static_cast<Index>(step) > last_step) break;
    kept += static_cast<Index>(length) + kFrameBytes;
  }
  file.truncate(kept);
}

// Bins by a float's sign, exponent and first two bits, in order of value.
constexpr int kBinShift = 21;
constexpr std::uint32_t kBins = 1U << (32 - kBinShift), kSign = 1U << 31;

std::uint32_t ordered_bits(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  return (bits & kSign) != 0 ? ~bits : bits | kSign;
}

double from_ordered_bits(std::uint32_t bits) {
  return std::bit_cast<float>((bits & kSign) != 0 ? bits ^ kSign : ~bits);
}

std::string node_definition(const GraphNode& node, const std::string& name,
                            const std::vector<std::string>& names) {
  std::string shape, fields = message(1, name) + message(2, node.op == "variable" ? "Variable" : node.op);
  for (const int input : node.inputs) {
    if (input >= 0) fields += message(3, names[input]);
  }
  for (const Index extent : node.shape) shape += message(2, integer(1, extent));
  const Index type = std::array{1, 2, 3, 9}.at(static_cast<std::size_t>(node.dtype));
  return fields + message(5, message(1, "_output_shapes") + message(2, message(1, message(7, shape)))) +
         message(5, message(1, "dtype") + message(2, integer(6, type)));
}

}  // namespace

struct TensorBoard::Output {
  File file;
  Index size = 0;
};

TensorBoard::TensorBoard(const std::filesystem::path& folder, const Communicator& communicator,
                         std::optional<Index> resumed_at)
    : communicator_(communicator) {
  communicator.on_first_rank([&] {
    detail::make_folders(folder);
    int earlier = 0;
    for (const std::filesystem::directory_entry& entry : std::filesystem::directory_iterator(folder)) {
      const std::string name = entry.path().filename();
      if (!name.starts_with(kFilePrefix) || !name.ends_with(kFileSuffix)) continue;
      ++earlier;
      if (resumed_at) cut_after(File::open_writable(entry.path()), *resumed_at);
    }
    // TensorBoard reads files in order of name, and follows only the last.
    output_ = std::make_shared<Output>(Output{File::open_writable(
        folder / fmt::format("{}{}.{:04}{}", kFilePrefix, std::time(nullptr), earlier, kFileSuffix))});
    write_event(0, message(3, "brain.Event:2"));
    // A session start makes a running TensorBoard forget the steps that were just removed. Its loader ignores
    // the first one, so the first file has one too.
    if (resumed_at) write_event(*resumed_at + 1, message(7, integer(1, 1)));
  });
}

void TensorBoard::write_event(Index step, const std::string& fields) {
  if (!output_) return;
  const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
  const std::string event = real(1, now.count()) + integer(2, step) + fields,
                    length = raw(std::uint64_t{event.size()});
  const std::string record =
      length + raw(detail::masked_crc32c(length)) + event + raw(detail::masked_crc32c(event));
  output_->file.write(output_->size, record);
  output_->size += std::ssize(record);
}

void TensorBoard::sync() const {
  if (output_) output_->file.sync();
}

void TensorBoard::scalar(std::string_view tag, Index step, double value) {
  write_event(step, summary(tag, varint(2 << 3 | 5) + raw(static_cast<float>(value))));
}

void TensorBoard::histogram(const AnyVariable& variable, Index step) {
  const auto call = variable.table()->call("TensorBoard::histogram");
  detail::Table& table = *variable.table();
  if (table.storage().table != &table)
    fail("histogram: ask for the container of shard '{}'", variable.name());
  constexpr Index kEnoughValues = Index{1} << 20;
  const Index rows = table.is_dynamic() ? communicator_.sum(table.local_size()) : table.rows();
  const detail::PieceScan sample{.one_in = std::max<Index>(1, rows * table.width() / kEnoughValues)};
  std::vector<Index> counts(kBins);
  std::uint32_t least = UINT32_MAX, most = 0;
  double sum = 0, squares = 0;
  communicator_.together([&] {
    if (table.is_replicated() && communicator_.rank() != 0) return;
    table.for_each_piece(sample, [&](const detail::Piece& piece) {
      const Tensor values = piece.columns[0].cast(DType::float32);
      for (const float value : values.span<float>()) {
        if (!std::isfinite(value)) continue;
        const std::uint32_t bits = ordered_bits(value);
        ++counts[bits >> kBinShift];
        least = std::min(least, bits);
        most = std::max(most, bits);
        sum += value;
        squares += double{value} * value;
      }
    });
  });
  communicator_.sum(counts);
  least = communicator_.min(least);
  most = communicator_.max(most);
  if (least > most) return;

  std::string limits, heights;
  Index total = 0;
  for (std::uint32_t bin = least >> kBinShift; bin <= most >> kBinShift; ++bin) {
    if (counts[bin] == 0 && counts[bin + 1] == 0) continue;  // a run of empty bins becomes one
    limits += raw(from_ordered_bits(((bin + 1) << kBinShift) - 1));
    heights += raw(static_cast<double>(counts[bin]));
    total += counts[bin];
  }
  sum = sum_over_ranks(communicator_, sum);
  squares = sum_over_ranks(communicator_, squares);
  const std::string event = summary(
      variable.name(), message(5, real(1, from_ordered_bits(least)) + real(2, from_ordered_bits(most)) +
                                      real(3, static_cast<double>(total)) + real(4, sum) + real(5, squares) +
                                      message(6, limits) + message(7, heights)));
  communicator_.together([&] { write_event(step, event); });
}

void TensorBoard::graph(const std::vector<GraphNode>& nodes) {
  std::vector<std::string> names;
  std::set<std::string> written;
  std::string definition;
  for (const GraphNode& node : nodes) {
    // Every lookup in a variable is a source of its own on the tape, but one node here.
    const std::string name = node.name.empty() ? fmt::format("{}_{}", node.op, names.size()) : node.name;
    if (written.insert(name).second) definition += message(1, node_definition(node, name, names));
    names.push_back(name);
  }
  write_event(0, message(4, definition));
}

}  // namespace shardgrad
