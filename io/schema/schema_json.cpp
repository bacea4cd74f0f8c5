#include "shardgrad/io/files/json.h"
#include "shardgrad/io/schema/schema.h"

namespace shardgrad {

// NOLINTBEGIN(*-avoid-c-arrays)
NLOHMANN_JSON_SERIALIZE_ENUM(Task, {{Task::binary, "binary"}, {Task::regression, "regression"}})

NLOHMANN_JSON_SERIALIZE_ENUM(FileFormat, {{FileFormat::csv, "csv"},
                                          {FileFormat::criteo, "criteo"},
                                          {FileFormat::libsvm, "libsvm"},
                                          {FileFormat::libffm, "libffm"}})
NLOHMANN_JSON_SERIALIZE_ENUM(NumericEncoding, {{NumericEncoding::log, "log"},
                                               {NumericEncoding::buckets, "buckets"},
                                               {NumericEncoding::both, "both"}})

NLOHMANN_JSON_SERIALIZE_ENUM(YesNo, {{YesNo::yes, "yes"}, {YesNo::no, "no"}})
NLOHMANN_JSON_SERIALIZE_ENUM(Quoting, {{Quoting::rfc, "rfc"},
                                       {Quoting::backslash, "backslash"},
                                       {Quoting::none, "none"}})

namespace detail {

NLOHMANN_JSON_SERIALIZE_ENUM(Spelling, {{Spelling::exact, "exact"},
                                        {Spelling::text, "text"},
                                        {Spelling::boolean, "boolean"},
                                        {Spelling::number, "number"},
                                        {Spelling::time, "time"}})
NLOHMANN_JSON_SERIALIZE_ENUM(SparseMode, {{SparseMode::bag, "bag"},
                                          {SparseMode::positions, "positions"},
                                          {SparseMode::columns, "columns"},
                                          {SparseMode::fields, "fields"},
                                          {SparseMode::ranges, "ranges"},
                                          {SparseMode::hashed, "hashed"}})
NLOHMANN_JSON_SERIALIZE_ENUM(Role, {{Role::ignored, "ignored"},
                                    {Role::target, "target"},
                                    {Role::weight, "weight"},
                                    {Role::numeric, "numeric"},
                                    {Role::whole, "whole"},
                                    {Role::categorical, "categorical"},
                                    {Role::list, "list"},
                                    {Role::vector, "vector"}})
// NOLINTEND(*-avoid-c-arrays)

namespace {

template <class Layout, class Visit>
void for_each_choice(Layout& layout, Visit visit) {
  visit("header", layout.header);
  visit("quoting", layout.quoting);
  visit("pad_rows", layout.pad_rows);
  visit("label_weights", layout.label_weights);
}

Json layout_to_json(const TextLayout& layout) {
  Json json = Json::object();
  if (layout.separator) json["separator"] = bytes_to_json(layout.separator->text);
  for_each_choice(layout, [&](const char* name, const auto& choice) {
    if (choice) json[name] = *choice;
  });
  return json;
}

TextLayout layout_from_json(const Json& json) {
  TextLayout layout;
  if (json.contains("separator")) layout.separator = {bytes_from_json(json.at("separator"))};
  for_each_choice(layout, [&](const char* name, auto& choice) {
    if (json.contains(name)) json.at(name).get_to(choice.emplace());
  });
  return layout;
}

}  // namespace

std::string DataSchema::to_json() const {
  Json json{{"format", format},
            {"sparse_mode", sparse_mode},
            {"has_header", has_header},
            {"encoding", encoding},
            {"layout", layout_to_json(layout)},
            {"range_starts", range_starts},
            {"hashed_lists", hashed_lists},
            {"sorts_entries", sorts_entries},
            {"damps_values", damps_values}};
  for (const Column& column : columns) {
    json["columns"].push_back({{"name", bytes_to_json(column.name)},
                               {"role", column.role},
                               {"list_separator", int{column.list_separator}},
                               {"boundaries", column.boundaries},
                               {"centre", column.centre},
                               {"scale", column.scale},
                               {"spelling", column.spelling},
                               {"index", bytes_to_json(column.index)},
                               {"shares", bytes_to_json(column.shares)},
                               {"keep_last", column.keep_last},
                               {"lines_up_with", bytes_to_json(column.lines_up_with)},
                               {"width", column.width}});
  }
  for (const TargetSpec& target : targets) {
    Json entry{{"column", bytes_to_json(target.column)}, {"task", target.task}, {"positive", Json::array()}};
    for (const std::string& value : target.positive) entry["positive"].push_back(bytes_to_json(value));
    entry["may_be_missing"] = target.may_be_missing;
    if (target.threshold) entry["threshold"] = *target.threshold;
    json["targets"].push_back(entry);
  }
  return json.dump();
}

DataSchema DataSchema::from_json(const std::string& text) {
  const Json json = Json::parse(text);
  DataSchema schema{
      json.at("format"), json.at("sparse_mode"), json.at("has_header"), json.at("encoding"), {}, {}};
  // What release 1 did not save has the value that keeps its keys and scores.
  schema.layout = layout_from_json(json.value("layout", Json::object()));
  schema.range_starts = json.value("range_starts", std::vector<Index>());
  schema.hashed_lists = json.value("hashed_lists", Index{0});
  schema.sorts_entries = json.value("sorts_entries", false);
  schema.damps_values = json.value("damps_values", false);
  for (const Json& column : json.at("columns")) {
    schema.columns.push_back(
        {bytes_from_json(column.at("name")), column.at("role"),
         static_cast<char>(column.at("list_separator").get<int>()),
         column.at("boundaries").get<std::vector<float>>(), column.at("centre"), column.at("scale"),
         column.value("spelling", Spelling::exact), bytes_from_json(column.value("index", "")),
         bytes_from_json(column.value("shares", "")), column.value("keep_last", Index{0}),
         bytes_from_json(column.value("lines_up_with", "")), column.value("width", Index{1})});
  }
  for (const Json& entry : json.value("targets", Json::array())) {
    TargetSpec& target =
        schema.targets.emplace_back(TargetSpec{bytes_from_json(entry.at("column")), entry.at("task")});
    for (const Json& value : entry.at("positive")) target.positive.push_back(bytes_from_json(value));
    target.may_be_missing = entry.value("may_be_missing", false);
    if (entry.contains("threshold")) target.threshold = entry.at("threshold").get<double>();
  }
  return schema;
}

}  // namespace detail
}  // namespace shardgrad
