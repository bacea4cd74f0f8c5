#include "shardgrad/apps/serve/requests.h"

#include <simdjson.h>

#include "shardgrad/core/base/strings.h"

namespace shardgrad::serve {
namespace {

using namespace detail;
using JsonValue = simdjson::ondemand::value;

// Says where a value is, once there is something to say about it.
using Place = std::function<std::string()>;

// It can be asked before a value is read.
[[gnu::always_inline]] inline char first_byte(JsonValue& value) { return *value.raw_json_token().data(); }

template <class Visit>
void for_each_member(JsonValue value, const Place& place, const Visit& visit) {
  if (first_byte(value) != '{') fail<InputError>("{} must be an object", place());
  for (simdjson::ondemand::field member : value.get_object()) {
    const std::string_view key = member.unescaped_key();
    visit(key, member.value());
  }
}

// Returns their number.
template <class Visit>
Index for_each_entry(JsonValue value, const Place& place, Index most, const Visit& visit) {
  if (first_byte(value) != '[') fail<InputError>("{} must be a list", place());
  Index count = 0;
  for (JsonValue entry : value.get_array()) {
    if (count == most) fail<InputError>("{} has more entries than the limit of {}", place(), most);
    visit(count++, entry);
  }
  return count;
}

// As a CSV file would have it. Python and TensorFlow write the last three, though JSON has no such words.
std::string_view text_of(JsonValue value, const Place& place) {
  const char first = first_byte(value);
  if (first == '"') return value.get_string();
  if (first == '[' || first == '{')
    fail<InputError>(
        "{}: the value is nested too deeply; give a number, a text or null, or for a list column a list of "
        "those",
        place());
  std::string_view token = value.raw_json_token();
  while (is_space(token.back()) || token.back() == '\n') token.remove_suffix(1);
  if (all_digits(token) && first != '0') return token;
  if (token == "true" || token == "false") return token;
  if (token == "null" || token == "NaN") return "";
  if (token == "Infinity" || token == "-Infinity") return token == "Infinity" ? "inf" : "-inf";
  if (value.get_double().error() != simdjson::SUCCESS)
    fail<InputError>("{}: {} is not valid JSON", place(), quote(token));
  return token;
}

RequestRows::Value cell_of(JsonValue value, const Place& place, RequestRows& rows) {
  if (first_byte(value) != '[') return rows.text(text_of(value, place));
  rows.begin_list();
  for_each_entry(value, place, kMostListEntries,
                 [&](Index /*i*/, JsonValue entry) { rows.add_item(text_of(entry, place)); });
  return rows.end_list();
}

// Each of `known` may come once.
void read_body(std::string& body, const std::vector<std::string>& known,
               const std::function<void(std::string_view key, JsonValue, const Place&)>& visit) try {
  // A parser keeps several times the memory of its largest body.
  constexpr std::size_t kMostBytesForKept = 1 << 20;
  thread_local simdjson::ondemand::parser kept;
  simdjson::ondemand::parser large;
  if (body.starts_with("\xEF\xBB\xBF")) body.erase(0, 3);
  const std::size_t size = body.size();
  body.resize(size + simdjson::SIMDJSON_PADDING);
  simdjson::ondemand::document document =
      (size <= kMostBytesForKept ? kept : large).iterate(body.data(), size, body.size());
  if (body[body.find_first_not_of(" \t\r\n")] != '{') fail<InputError>("the body must be a JSON object");
  std::vector<std::string_view> seen;
  for (simdjson::ondemand::field member : document.get_object()) {
    const std::string_view key = member.unescaped_key();
    if (std::ranges::count(known, key) == 0)
      fail<InputError>("the body has {}, which is none of {}.{}", quote(key), joined(known, ", "),
                       suggestion(key.substr(0, 64), known));
    if (std::ranges::count(seen, key) > 0) fail<InputError>("the body has {} twice", quote(key));
    visit(seen.emplace_back(key), member.value(), [&] { return std::string(key); });
  }
  if (document.current_location().error() == simdjson::SUCCESS)
    fail<InputError>("the body goes on after its object");
} catch (const simdjson::simdjson_error& error) {
  if (error.error() == simdjson::MEMALLOC) throw std::bad_alloc();
  fail<InputError>("the body is not valid JSON: {}", error.what());
}

// Gathers the values of the model's columns, and passes over others.
class InstanceReader {
 public:
  InstanceReader(const ModelInputs& inputs, const Limits& limits)
      : inputs_(inputs), limits_(limits), own_(inputs.columns.size()), shared_(inputs.columns.size()) {}

  void read_rows(JsonValue instances, const Place& place) {
    std::string_view key;
    Index row = 0;
    const Place of_row = [&] { return place_of(row); },
                of_cell = [&] { return place_of(row) + ", column " + quote(key); };
    // Instances nearly always have their members in one order.
    std::vector<std::pair<std::string_view, std::optional<std::size_t>>> usual;
    set_size(for_each_entry(instances, place, limits_.rows, [&](Index number, JsonValue instance) {
      row = number;
      if (first_byte(instance) != '{' && takes_bare_values())
        return put(0, row, cell_of(instance, of_row, all_.rows));
      std::size_t position = 0;
      for_each_member(instance, of_row, [&](std::string_view name, JsonValue value) {
        key = name;
        if (position == usual.size()) usual.emplace_back(key, find(key));
        auto& [usual_key, column] = usual[position++];
        if (usual_key != key) column = find(usual_key = key);
        const RequestRows::Value cell = cell_of(value, of_cell, all_.rows);
        if (column) put(*column, row, cell);
      });
    }));
  }

  void read_columns(JsonValue inputs, const Place& place) {
    all_.is_by_column = true;
    if (first_byte(inputs) == '[' && takes_bare_values()) return read_rows(inputs, place);
    for_each_member(inputs, place, [&](std::string_view key, JsonValue values) {
      const std::optional<std::size_t> column = find(key);
      const Index rows = for_each_entry(
          values, [&] { return "inputs, column " + quote(key); }, limits_.rows,
          [&](Index row, JsonValue value) {
            const RequestRows::Value cell =
                cell_of(value, [&] { return place_of(row) + ", column " + quote(key); }, all_.rows);
            if (column) put(*column, row, cell);
          });
      set_size(rows);
    });
  }

  void read_context(JsonValue context, const Place& place) {
    for_each_member(context, place, [&](std::string_view key, JsonValue value) {
      const RequestRows::Value cell =
          cell_of(value, [&] { return "context, column " + quote(key); }, all_.rows);
      if (const std::optional<std::size_t> column = find(key);
          column && std::exchange(shared_[*column], cell))
        fail<InputError>("the context has column {} twice", quote(key));
    });
  }

  Instances finish() {
    RequestRows& rows = all_.rows;
    for (std::size_t c = 0; c < own_.size() && rows.size > 0; ++c) {
      const std::string& name = inputs_.columns[c].name;
      if (shared_[c] && !own_[c].empty())
        fail<InputError>("{}: column {} is in the context too", place_of(0), quote(name));
      if (shared_[c]) {
        rows.add_shared(name, *shared_[c]);
      } else if (!own_[c].empty() || !inputs_.columns[c].is_joined) {
        require_rows(c, rows.size);
        rows.columns.push_back({name, std::move(own_[c])});
      }
    }
    rows = limited(std::move(rows), limits_.body_bytes);
    rows.place_of = place_of;
    return std::move(all_);
  }

 private:
  static std::string place_of(Index row) { return fmt::format("instances[{}]", row); }

  bool takes_bare_values() const { return inputs_.columns.size() == 1; }
  void set_size(Index rows) { all_.rows.size = std::max(all_.rows.size, rows); }

  std::optional<std::size_t> find(std::string_view key) {
    constexpr std::size_t kMostSuggested = 64;
    const auto found = inputs_.places.find(lower(trim(key)));
    if (found != inputs_.places.end()) return found->second;
    if (others_.size() < kMostSuggested && key.size() < kMostSuggested) others_.emplace_back(key);
    return std::nullopt;
  }

  void require_rows(std::size_t column, Index rows) const {
    const std::string& name = inputs_.columns[column].name;
    if (std::ssize(own_[column]) < rows)
      fail<InputError>("{} has no column {}; give null for a missing value.{}",
                       place_of(std::ssize(own_[column])), quote(name), suggestion(name, others_));
  }

  void put(std::size_t column, Index row, RequestRows::Value cell) {
    if (std::ssize(own_[column]) > row)
      fail<InputError>("{} has column {} twice", place_of(row), quote(inputs_.columns[column].name));
    if (std::ssize(own_[column]) < row) require_rows(column, row);
    if (row == 0) own_[column].reserve(128);
    own_[column].push_back(cell);
  }

  const ModelInputs& inputs_;
  const Limits& limits_;
  Instances all_;
  // Both by the model's column.
  std::vector<std::vector<RequestRows::Value>> own_;
  std::vector<std::optional<RequestRows::Value>> shared_;
  std::vector<std::string> others_;  // some names that the model does not know
};

Index count_of(JsonValue value, const Place& place, Index most) {
  std::int64_t count = 0;
  if (value.get_int64().get(count) != simdjson::SUCCESS || count < 1 || count > most)
    fail<InputError>("{} must be a whole number from 1 to {}", place(), most);
  return count;
}

std::vector<std::string> ids_of(JsonValue list, const Place& place, Index most) {
  std::vector<std::string> ids;
  for_each_entry(list, place, most, [&](Index i, JsonValue id) {
    const Place of_id = [&] { return fmt::format("{}[{}]", place(), i); };
    if (trim(ids.emplace_back(text_of(id, of_id))).empty()) fail<InputError>("{} names no item", of_id());
  });
  return ids;
}

void read_any_context(JsonValue context, const Place& place, RequestRows& rows) {
  for_each_member(context, place, [&](std::string_view key, JsonValue value) {
    if (std::ssize(rows.columns) == kMostContextColumns)
      fail<InputError>("the context has more columns than the limit of {}", kMostContextColumns);
    if (std::ranges::any_of(rows.columns, std::bind_front(same_name, trim(key)), &RequestRows::Column::name))
      fail<InputError>("the context has column {} twice", quote(key));
    rows.add_shared(std::string(trim(key)),
                    cell_of(value, [&] { return "context, column " + quote(key); }, rows));
  });
}

}  // namespace

void ModelInputs::add(Column column) {
  if (places.emplace(lower(column.name), columns.size()).second) columns.push_back(std::move(column));
}

RequestRows limited(RequestRows rows, Index most_bytes) {
  // An entry may be two bytes of text, and yet take hundreds in a network.
  constexpr Index kBytesForEachEntry = 32;
  rows.most_list_entries = most_bytes / kBytesForEachEntry;
  if (rows.bytes() > most_bytes)
    fail<InputError>(
        "the values take more than the limit of {} bytes, where the context counts once for each row",
        most_bytes);
  return rows;
}

Instances read_instances(std::string& body, const ModelInputs& inputs, const Limits& limits) {
  static const std::vector<std::string> kMembers{"instances", "inputs", "context", "signature_name"};
  InstanceReader reader(inputs, limits);
  int forms = 0;
  read_body(body, kMembers, [&](std::string_view key, JsonValue value, const Place& place) {
    if (key == "context") return reader.read_context(value, place);
    if (key == "signature_name") {
      if (!is_one_of(text_of(value, place), {"", "serving_default"}))
        fail<InputError>("the only signature is serving_default");
    } else if (++forms == 1) {
      key == "inputs" ? reader.read_columns(value, place) : reader.read_rows(value, place);
    }
  });
  if (forms != 1) fail<InputError>("the body needs either instances or inputs");
  return reader.finish();
}

ListOrder read_list_order(std::string& body, const Limits& limits) {
  static const std::vector<std::string> kMembers{"user",  "top",     "history", "exclude",
                                                 "items", "context", "rerank",  "candidates"};
  ListOrder order;
  retrieval::UserRequest& request = order.request;
  bool has_user = false;
  read_body(body, kMembers, [&](std::string_view key, JsonValue value, const Place& place) {
    has_user = has_user || key == "user";
    if (first_byte(value) == 'n' && text_of(value, place).empty()) return;
    if (key == "user") request.user = text_of(value, place);
    if (key == "top") request.top = count_of(value, place, limits.rows);
    if (key == "history") request.history = ids_of(value, place, limits.rows);
    if (key == "exclude") request.exclude = ids_of(value, place, kMostListEntries);
    if (key == "items") request.items = ids_of(value, place, kMostListEntries);
    if (key == "context") read_any_context(value, place, request.context);
    if (key == "rerank") order.rerank = text_of(value, place);
    if (key == "candidates") order.candidates = count_of(value, place, limits.rows);
  });
  if (!has_user) fail<InputError>("the body needs a user; give null for a guest");
  if (order.candidates && !order.rerank)
    fail<InputError>("candidates is the number of items to rerank, and so needs rerank");
  if (request.user.size() > kMostIdBytes) fail<InputError>("user {}", kOverlongId);
  return order;
}

}  // namespace shardgrad::serve
