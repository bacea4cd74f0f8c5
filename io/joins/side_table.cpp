#include "shardgrad/io/joins/side_table.h"

#include <cstring>

#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/base/hash.h"
#include "shardgrad/io/schema/binding.h"
#include "shardgrad/io/schema/inference.h"
#include "shardgrad/io/sources/times.h"

namespace shardgrad::detail {
namespace {

void put_sized(std::string& bytes, std::string_view text) {
  const auto size = static_cast<std::uint32_t>(text.size());
  bytes.append(reinterpret_cast<const char*>(&size), sizeof size).append(text);
}

std::string_view take_sized(std::string_view& bytes) {
  std::uint32_t size = 0;
  std::memcpy(&size, bytes.data(), sizeof size);
  const std::string_view text = bytes.substr(sizeof size, size);
  bytes.remove_prefix(sizeof size + text.size());
  return text;
}

std::string table_head(const std::string& key, const std::vector<std::string>& columns) {
  std::string bytes;
  put_sized(bytes, std::to_string(columns.size()));
  put_sized(bytes, key);
  for (const std::string& column : columns) put_sized(bytes, column);
  return bytes;
}

// One spelling for 7 and 7.0, and for the ways to write a date. Empty for a missing key.
std::string plain_key(const Cell& cell) {
  NumberText spelling, id, time;
  const std::string_view token = plain_id(spelled(cell, spelling), Spelling::text, cell.decimal_comma, id);
  return std::string(plain_time(token, time).value_or(token));
}

// As a CSV file with decimal points would have it. A list is written as Python prints it.
std::string side_text(const Cell& cell, bool is_number) {
  NumberText buffer;
  std::string text(spelled(cell, buffer));
  if (is_number) std::ranges::replace(text, ',', '.');
  if (cell.kind != Cell::Kind::list) return text;
  std::vector<std::string> items;
  for (const Cell& item : cell.items()) {
    const std::string each(spelled(item, buffer)), mark = each.find('\'') == std::string::npos ? "'" : "\"";
    items.push_back(item.is_real() ? each : each.empty() ? "None" : mark + each + mark);
  }
  return "[" + joined(items, ", ") + "]";
}

}  // namespace

SideTable::SideTable(std::string bytes) : bytes_(std::move(bytes)) {
  std::string_view rest = bytes_;
  columns_.resize(std::stoul(std::string(take_sized(rest))));
  key_ = take_sized(rest);
  for (std::string& column : columns_) column = take_sized(rest);
  std::vector<Index> hashes;
  while (!rest.empty()) {
    starts_.push_back(bytes_.size() - rest.size());
    hashes.push_back(static_cast<Index>(hash_text(take_sized(rest))));
    for (std::size_t c = 0; c < columns_.size(); ++c) take_sized(rest);
    fingerprint_ += hash_text({bytes_.data() + starts_.back(), rest.data()});
  }
  keys_.reset(std::ssize(hashes));
  for (const Index hash : hashes) keys_.add(hash);
}

SideTable SideTable::read(const Source& rows, const std::string& key) {
  const Part& first = rows.parts().front();
  if (is_sparse(first.format))
    refuse("`join`: {} is {}, which has no columns to add", first.name, to_string(first.format));
  DataSchema schema = bare_schema(first);
  std::vector<int> added;
  for (int c = 0; c < std::ssize(schema.columns); ++c) {
    schema.columns[c].role = is_unnamed(schema.columns[c].name) ? Role::ignored : Role::categorical;
    if (schema.columns[c].role != Role::ignored) added.push_back(c);
  }
  if (added.size() < 2) refuse("`join`: {} needs a column of keys, and another to add", first.name);
  const int key_column = schema.has_header && schema.find(key) >= 0 ? schema.find(key) : added.front();
  std::erase(added, key_column);
  std::vector<std::string> names;
  for (const int c : added) names.push_back((schema.has_header ? "" : key + ".") + schema.columns[c].name);

  const ColumnReader reader(rows, schema, Labels::required);
  std::vector<bool> holds_numbers(schema.columns.size(), true);
  scan_rows(rows, {0, rows.size()}, [&](std::span<const Row> some) {
    reader.read(some, [&](int c, const Cell& cell) {
      holds_numbers[c] =
          holds_numbers[c] && cell.decimal_comma && (is_missing(cell.text) || parse_number(cell.text, true));
    });
    return std::ranges::count(holds_numbers, true) > 0;
  });

  std::string bytes = table_head(key, names);
  Deduplicator seen;
  seen.reset(rows.size());
  std::vector<std::string> texts(schema.columns.size());
  scan_rows(rows, {0, rows.size()}, [&](std::span<const Row> some) {
    for (const Row& row : some) {
      if (const Cells cells = rows.cells(row); std::holds_alternative<Malformed>(cells))
        fail<InputError>("{}: {}", rows.place_of(row), std::get<Malformed>(cells).problem);
      reader.read({&row, 1}, [&](int c, const Cell& cell) {
        texts[c] = c == key_column ? plain_key(cell) : side_text(cell, holds_numbers[c]);
        if (c == key_column && is_rounded(cell))
          fail<InputError>("{}: the key {} {}", rows.place_of(row), quote(texts[c]), kRoundedId);
      });
      if (texts[key_column].empty()) continue;
      if (const Index known = seen.size(); seen.add(static_cast<Index>(hash_text(texts[key_column]))) < known)
        refuse("{}: the key {} in column {} is repeated; a table for `join` has one row for each key",
               rows.place_of(row), quote(texts[key_column]), quote(schema.columns[key_column].name));
      put_sized(bytes, texts[key_column]);
      for (const int c : added) put_sized(bytes, texts[c]);
    }
    return true;
  });
  rows.confirm_reads();
  SideTable table(std::move(bytes));
  table.origin = fmt::format("column {} of {}", quote(schema.columns[key_column].name), first.name);
  for (const int c : added)
    table.is_category.push_back(std::ranges::count(first.category_cells, static_cast<std::size_t>(c)) > 0);
  return table;
}

SideTable SideTable::of(const std::string& key, const std::vector<std::string>& columns,
                        std::span<const Selection> tables) {
  std::string bytes = table_head(key, columns);
  std::vector<std::string_view> cells;
  for (const Selection& from : tables) {
    cells.resize(from.table->columns_.size());
    for (Index row = 0; row < from.table->size(); ++row) {
      const auto has_it = [&](const Selection& newer) {
        return newer.table->keys_.find(from.table->keys_.keys()[row]) != Deduplicator::kAbsent;
      };
      if (std::any_of(tables.data(), &from, has_it)) continue;
      std::string_view rest = std::string_view(from.table->bytes_).substr(from.table->starts_[row]);
      put_sized(bytes, take_sized(rest));
      for (std::string_view& cell : cells) cell = take_sized(rest);
      for (const int c : from.columns) put_sized(bytes, c < 0 ? "" : cells[c]);
    }
  }
  SideTable table(std::move(bytes));
  table.origin = tables.front().table->origin;
  return table;
}

bool SideTable::find(const Cell& key, std::vector<std::string_view>& cells) const {
  cells.assign(columns_.size(), {});
  const std::uint32_t row = keys_.find(static_cast<Index>(hash_text(plain_key(key))));
  if (row == Deduplicator::kAbsent) return false;
  std::string_view rest = std::string_view(bytes_).substr(starts_[row]);
  take_sized(rest);
  for (std::string_view& cell : cells) cell = take_sized(rest);
  return true;
}

}  // namespace shardgrad::detail
