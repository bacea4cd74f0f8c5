#include "shardgrad/apps/retrieval/data/row_parser.h"

#include <cfloat>

#include "shardgrad/core/base/advice.h"
#include "shardgrad/io/feature_key.h"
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
    places_.push_back(
        {place_of(part, columns_.user, "user", reads_one), place_of(part, columns_.item, "item", reads_one),
         place_of(part, columns_.time, "time", false), place_of(part, columns_.label, "label", false),
         place_of(part, columns_.weight, "weight", false)});
  }
  if (columns_.user_features != nullptr) user_features_.emplace(*columns_.user_features, data);
  if (columns_.item_features != nullptr) item_features_.emplace(*columns_.item_features, data);
}

std::string RowParser::read(const Cells& cells, const Places& places, std::array<NumberText, 2>& tokens,
                            Interaction& parsed) const {
  if (const auto* malformed = std::get_if<Malformed>(&cells)) return ": " + malformed->problem;
  const LogSchema& schema = *columns_.schema;
  NumberText buffer;
  const auto cell = [&](int place) { return place < 0 ? Cell() : cell_at(cells, place); };
  const auto reject = [&](int place, const std::string& column, std::string_view problem) {
    return fmt::format(", column {}: {} {}", quote(column), quote(spelled(cell(place), buffer)), problem);
  };

  for (const bool is_user : {true, false}) {
    const int place = is_user ? places.user : places.item;
    const Cell written = cell(place);
    if (is_rounded(written) || written.text.size() > kMostIdBytes)
      return reject(place, is_user ? columns_.user : columns_.item,
                    is_rounded(written) ? kRoundedId : kOverlongId);
    Interaction::Id& id = is_user ? parsed.user : parsed.item;
    id.token = spelled(written, tokens[is_user ? 0 : 1]);
    const std::string_view plain = plain_id(id.token, is_user ? schema.user_spelling : schema.item_spelling,
                                            written.decimal_comma, buffer);
    id.key = feature_key(is_user ? "user" : "item", plain);
    if (plain.empty()) id.token = {};
    if (is_user && place >= 0 && plain.empty()) return "";
  }
  parsed.weight = 1;
  parsed.time = {};
  if (parsed.item.token.empty() && (places.item < 0 || columns_.names_users)) {
    parsed.time = moment_in(cell(places.time), schema.time_format).value_or(Moment());
    return "";
  }

  if (places.label >= 0) {
    const Cell label = cell(places.label);
    const std::optional<float> is_taken =
        schema.label.value().parse(spelled(label, buffer), label.decimal_comma);
    if (!is_taken) return reject(places.label, columns_.label, advice("is no label; see `positive`"));
    parsed.weight = *is_taken;
  }
  if (places.weight >= 0) {
    const Cell weight = cell(places.weight);
    const double value = parse_number(spelled(weight, buffer), weight.decimal_comma).value_or(-1);
    if (value < 0 || value > FLT_MAX)
      return reject(places.weight, columns_.weight, "is not a weight: a number of 0 or more");
    parsed.weight *= static_cast<float>(value);
  }
  if (parsed.item.token.empty() && parsed.weight > 0)
    return reject(places.item, columns_.item, "names no item");
  if (places.time < 0) return "";
  std::optional<Moment> time = moment_in(cell(places.time), schema.time_format);
  // Any number gives an order.
  if (!time) time = moment_in(cell(places.time), TimeFormat::count);
  parsed.time = time.value_or(Moment());
  if (time || parsed.weight == 0) return "";
  return reject(places.time, columns_.time, why_no_time(cell(places.time), schema.time_format));
}

std::vector<BadRow> RowParser::parse(std::span<const Row> rows,
                                     const std::function<void(const Interaction&)>& visit) const {
  FeatureCursor user_features(user_features_, rows), item_features(item_features_, rows);
  Interaction parsed;
  std::array<NumberText, 2> tokens;
  std::vector<BadRow> bad;
  for (const Row& row : rows) {
    const BadRow* bad_user = user_features.take(row, parsed.user.features);
    const BadRow* bad_item = item_features.take(row, parsed.item.features);
    parsed.row = row.number;
    if (bad_user != nullptr || bad_item != nullptr) {
      bad.push_back(*(bad_user != nullptr ? bad_user : bad_item));
    } else if (std::string problem = read(data_->cells(row), places_[row.part], tokens, parsed);
               !problem.empty()) {
      bad.push_back({row, std::move(problem)});
    } else {
      visit(parsed);
    }
  }
  return bad;
}

}  // namespace shardgrad::retrieval
