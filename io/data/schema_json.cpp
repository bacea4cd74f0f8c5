#include "shardgrad/io/data/schema.h"
#include "shardgrad/io/files/json.h"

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

namespace detail {

NLOHMANN_JSON_SERIALIZE_ENUM(SparseMode, {{SparseMode::bag, "bag"},
                                          {SparseMode::positions, "positions"},
                                          {SparseMode::columns, "columns"},
                                          {SparseMode::fields, "fields"}})
NLOHMANN_JSON_SERIALIZE_ENUM(Role, {{Role::ignored, "ignored"},
                                    {Role::target, "target"},
                                    {Role::weight, "weight"},
                                    {Role::numeric, "numeric"},
                                    {Role::whole, "whole"},
                                    {Role::categorical, "categorical"},
                                    {Role::list, "list"}})
// NOLINTEND(*-avoid-c-arrays)

std::string DataSchema::to_json() const {
  Json json{
      {"format", format}, {"sparse_mode", sparse_mode}, {"has_header", has_header}, {"encoding", encoding}};
  for (const Column& column : columns) {
    json["columns"].push_back({{"name", bytes_to_json(column.name)},
                               {"role", column.role},
                               {"list_separator", int{column.list_separator}},
                               {"boundaries", column.boundaries},
                               {"centre", column.centre},
                               {"scale", column.scale}});
  }
  for (const TargetSpec& target : targets) {
    Json entry{{"column", bytes_to_json(target.column)}, {"task", target.task}, {"positive", Json::array()}};
    for (const std::string& value : target.positive) entry["positive"].push_back(bytes_to_json(value));
    if (target.threshold) entry["threshold"] = *target.threshold;
    json["targets"].push_back(entry);
  }
  return json.dump();
}

DataSchema DataSchema::from_json(const std::string& text) {
  const Json json = Json::parse(text);
  DataSchema schema{
      json.at("format"), json.at("sparse_mode"), json.at("has_header"), json.at("encoding"), {}, {}};
  for (const Json& column : json.at("columns")) {
    schema.columns.push_back({bytes_from_json(column.at("name")), column.at("role"),
                              static_cast<char>(column.at("list_separator").get<int>()),
                              column.at("boundaries").get<std::vector<float>>(), column.at("centre"),
                              column.at("scale")});
  }
  for (const Json& entry : json.at("targets")) {
    TargetSpec& target =
        schema.targets.emplace_back(TargetSpec{bytes_from_json(entry.at("column")), entry.at("task")});
    for (const Json& value : entry.at("positive")) target.positive.push_back(bytes_from_json(value));
    if (entry.contains("threshold")) target.threshold = entry.at("threshold").get<double>();
  }
  return schema;
}

}  // namespace detail
}  // namespace shardgrad
