#include "shardgrad/io/joins/joined_source.h"

#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/base/hash.h"
#include "shardgrad/core/kernels/scan.h"
#include "shardgrad/io/schema/binding.h"
#include "shardgrad/io/schema/inference.h"

namespace shardgrad::detail {

JoinedSource::JoinedSource(std::shared_ptr<const Source> rows, SharedTables tables, const DataSchema* schema,
                           const PartRenaming& rename)
    : rows_(std::move(rows)), tables_(std::move(tables)), parts_(rows_->parts()) {
  for (Part& part : parts_) {
    if (is_sparse(part.format))
      refuse("`join`: {} is {}, which has no column of keys", part.name, to_string(part.format));
    if (rename) rename(part);
    std::vector<Link>& links = links_.emplace_back();
    for (const std::shared_ptr<const SideTable>& table : tables_) add_link(*table, part, links);
    std::vector<std::string> names = part.names;
    if (names.empty())
      names = schema == nullptr ? bare_schema(part).hints().names
                                : cell_names(*schema, part, bind_cells(*schema, part, Labels::optional));
    for (Link& link : links) {
      const std::string& key = link.table->key();
      if (!has_name(names, key))
        refuse("{} has no column {}, which holds the keys for `join`.{}", part.name, quote(key),
               suggestion(key, names));
      link.key_cell = require_cell(names, key, "join", part);
      if (std::ranges::count(part.shared_cells, static_cast<std::size_t>(link.key_cell)) == 0) continue;
      for (const int c : link.columns)
        part.shared_cells.push_back(require_cell(names, link.table->columns()[c], "join", part));
    }
  }
}

void JoinedSource::add_link(const SideTable& table, Part& part, std::vector<Link>& links) const {
  Link link{&table};
  for (int c = 0; c < std::ssize(table.columns()); ++c) {
    const std::string& name = table.columns()[c];
    if (has_name(part.names, name)) continue;
    link.columns.push_back(c);
    if (!table.is_category.empty() && table.is_category[c]) part.category_cells.push_back(part.width);
    if (!part.names.empty()) part.names.push_back(name);
    if (!part.arrow_formats.empty()) part.arrow_formats.emplace_back();
    part.added_names.push_back(name);
    part.join_keys.push_back(table.key());
    ++part.width;
  }
  if (!link.columns.empty()) links.push_back(link);
}

std::map<std::string, std::uint64_t> JoinedSource::column_fingerprints() const {
  std::map<std::string, std::uint64_t> all = rows_->column_fingerprints();
  for (const std::shared_ptr<const SideTable>& table : tables_)
    all["the table joined by " + lower(table->key())] = table->fingerprint();
  return all;
}

Cells JoinedSource::cells(const Row& row) const {
  Cells cells = rows_->cells(row);
  if (std::holds_alternative<Malformed>(cells)) return cells;
  auto* const text = std::get_if<TextCells>(&cells);
  PackedTexts& values = text != nullptr ? text->values : std::get<PackedCells>(cells).values;

  // Two models may each join the same rows, so these may be the buffers that hold the values now.
  thread_local std::string bytes;
  thread_local std::vector<std::uint32_t> ends;
  thread_local std::vector<std::string_view> found;
  const auto own_width = static_cast<std::size_t>(rows_->parts()[row.part].width);
  const std::size_t own = std::min(values.size(), own_width);
  const std::uint32_t first = values.ends[0], size = values.ends[own] - first;
  if (values.text != bytes.data()) {
    bytes.assign(1, static_cast<char>(Cell::Kind::text));
    if (text == nullptr) bytes[0] = values[0].data()[-1];
    if (size > 0) bytes.append(values[0].data(), size - 1);
    ends.assign(values.ends, values.ends + own + 1);
    for (std::uint32_t& end : ends) end -= first;
  }
  bytes.resize(size);
  ends.resize(own + 1);
  const auto append = [&](std::string_view value) {
    bytes.append(1, static_cast<char>(Cell::Kind::text)).append(value);
    ends.push_back(static_cast<std::uint32_t>(bytes.size()));
  };
  while (ends.size() <= own_width) append({});
  for (const Link& link : links_[row.part]) {
    values = {bytes.data(), ends.data(), ends.size() - 1};
    const bool is_there = std::cmp_less(link.key_cell, values.size());
    link.table->find(is_there ? cell_at(cells, link.key_cell) : Cell(), found);
    for (const int c : link.columns) append(found[c]);
  }
  const std::size_t count = ends.size() - 1;
  bytes.append(kScanPadding, '\0');
  ends.resize(ends.size() + kScanPadding);
  values = {bytes.data(), ends.data(), count};
  return cells;
}

JoinedSource::Coverage JoinedSource::coverage_of(const SideTable& table) const {
  constexpr Index kMostRows = Index{1} << 16;
  Coverage coverage;
  std::vector<std::string_view> found;
  const auto add_run = [&](std::span<const Row> run) {
    for (const Row& row : run) {
      const auto link = std::ranges::find(links_[row.part], &table, &Link::table);
      const Cells all = cells(row);
      if (link == links_[row.part].end() || std::holds_alternative<Malformed>(all)) continue;
      ++coverage.rows;
      const Cell key = cell_at(all, link->key_cell);
      if (NumberText buffer; !table.find(key, found) && coverage.missing++ == 0)
        coverage.missing_key = spelled(key, buffer);
    }
  };
  RowSample(*rows_).for_each_run(add_run, kMostRows);
  return coverage;
}

}  // namespace shardgrad::detail
