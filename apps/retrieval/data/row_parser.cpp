#include "shardgrad/apps/retrieval/data/row_parser.h"

#include "shardgrad/core/base/advice.h"
#include "shardgrad/io/schema/inference.h"

namespace shardgrad::retrieval {
namespace {

// The keys of some rows' features, row after row.
class FeatureCursor {
 public:
  FeatureCursor(const std::optional<Encoder>& encoder, std::span<const Row> rows) {
    if (encoder) examples_ = encoder->encode(rows);
  }

  // Returns what is wrong with the row, if anything.
  const BadRow* take(const Row& row, std::vector<Index>& keys) {
    if (next_bad_ < examples_.bad.size() && examples_.bad[next_bad_].row.number == row.number)
      return &examples_.bad[next_bad_++];
    if (examples_.size == 0) return nullptr;
    const Index fields = examples_.keys.size() / examples_.size,
                lists = examples_.lists.bags() / examples_.size;
    const auto append = [&](const Tensor& all, Index begin, Index end) {
      if (end > begin) keys.insert(keys.end(), all.data<Index>() + begin, all.data<Index>() + end);
    };
    keys.clear();
    append(examples_.keys, next_ * fields, (next_ + 1) * fields);
    append(examples_.lists.ids, examples_.lists.splits[next_ * lists],
           examples_.lists.splits[(next_ + 1) * lists]);
    ++next_;
    return nullptr;
  }

 private:
  Examples examples_;
  Index next_ = 0;
  std::size_t next_bad_ = 0;
};

int place_of(const Part& part, const std::string& column, const char* given_by, bool is_only_column) {
  if (column.empty()) return -1;
  if (is_sparse(part.format))
    fail<InputError>("{} is {}, which has no columns for users and items", part.name, to_string(part.format));
  // A bare list, with a token on each line.
  if (is_only_column && part.width == 1 && part.names.empty()) return 0;
  const DataSchema file = bare_schema(part);
  const int place = file.require(column, fmt::format("{}, {}", part.name, setting(given_by)));
  if (!part.names.empty()) require_cell(part.names, column, given_by, part);
  for (const std::vector<std::size_t>* lists : {&part.list_cells, &part.vector_cells}) {
    if (std::ranges::count(*lists, static_cast<std::size_t>(place)) > 0)
      fail<InputError>("{}: column {} holds lists; give each interaction a row of its own", part.name,
                       quote(column));
  }
  return place;
}

}  // namespace

RowParser::RowParser(const Source& data, LogColumns columns) : data_(&data), columns_(std::move(columns)) {
  const bool reads_one = columns_.time.empty() && (columns_.user.empty() || columns_.item.empty());
  for (const Part& part : data.parts()) {
    places_.push_back({place_of(part, columns_.user, "user", reads_one),
                       place_of(part, columns_.item, "item", reads_one),
                       place_of(part, columns_.time, "time", false)});
  }
  if (columns_.user_features != nullptr) user_features_.emplace(*columns_.user_features, data);
  if (columns_.item_features != nullptr) item_features_.emplace(*columns_.item_features, data);
}

std::vector<BadRow> RowParser::parse(std::span<const Row> rows,
                                     const std::function<void(const Interaction&)>& visit) const {
  FeatureCursor user_features(user_features_, rows), item_features(item_features_, rows);
  Interaction parsed;
  NumberText user_buffer, item_buffer, time_buffer;

  // Returns what is wrong with the row, or nothing.
  const auto read = [&](const Row& row) -> std::string {
    const BadRow* bad_user = user_features.take(row, parsed.user_features);
    const BadRow* bad_item = item_features.take(row, parsed.item_features);
    if (bad_user != nullptr || bad_item != nullptr)
      return (bad_user != nullptr ? bad_user : bad_item)->problem;
    const Cells cells = data_->cells(row);
    if (const auto* malformed = std::get_if<Malformed>(&cells)) return ": " + malformed->problem;
    const auto cell = [&](int place) { return place < 0 ? Cell() : cell_at(cells, place); };
    const Places& places = places_[row.part];

    parsed.row = row.number;
    parsed.user = spelled(cell(places.user), user_buffer);
    parsed.item = spelled(cell(places.item), item_buffer);
    if (places.user >= 0 && parsed.user.empty())
      return fmt::format(": column {} is empty", quote(columns_.user));
    if (places.item >= 0 && parsed.item.empty() && !columns_.allows_empty_items)
      return fmt::format(": column {} is empty", quote(columns_.item));

    for (const auto& [place, column] :
         {std::pair(places.user, &columns_.user), std::pair(places.item, &columns_.item)}) {
      const Cell id = cell(place);
      if (is_rounded(id) || id.text.size() > kMostIdBytes)
        return fmt::format(", column {}: {} {}", quote(*column), quote(spelled(id, time_buffer)),
                           is_rounded(id) ? kRoundedId : kOverlongId);
    }
    std::optional<Moment> time = moment_in(cell(places.time), columns_.time_format);
    // Any number gives an order.
    if (!time && columns_.time_format != TimeFormat::count)
      time = moment_in(cell(places.time), TimeFormat::count);
    parsed.time = time.value_or(Moment());
    if (time || places.time < 0 || parsed.item.empty()) return "";
    return fmt::format(", column {}: {} {}", quote(columns_.time),
                       quote(spelled(cell(places.time), time_buffer)),
                       why_no_time(cell(places.time), columns_.time_format));
  };

  std::vector<BadRow> bad;
  for (const Row& row : rows) {
    if (std::string problem = read(row); problem.empty()) {
      visit(parsed);
    } else {
      bad.push_back({row, std::move(problem)});
    }
  }
  return bad;
}

}  // namespace shardgrad::retrieval
