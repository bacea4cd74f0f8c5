#include "shardgrad/io/checkpoint/manifest.h"
#include "shardgrad/io/files/json.h"

namespace shardgrad::detail {
namespace {

// JSON has no NaN or infinity, so these are text.
Json encode(double number) { return std::isfinite(number) ? Json(number) : Json(fmt::format("{}", number)); }
double decode_number(const Json& json) {
  return json.is_string() ? std::stod(json.get<std::string>()) : json.get<double>();
}

Json encode(const PartEntry& part) {
  Json json{{"file", part.file},
            {"size", part.size},
            {"frame_checksum", part.frame_checksum},
            {"extents", Json::array()},
            {"ranges", Json::array()}};
  for (const auto& [path, extent] : part.extents) {
    json["extents"].push_back({{"dataset", bytes_to_json(path)},
                               {"offset", extent.offset},
                               {"bytes", extent.bytes},
                               {"checksums", extent.checksums}});
  }
  for (const auto& [name, ranges] : part.ranges) {
    std::vector<Index> firsts, counts;
    for (const Range& range : ranges) {
      firsts.push_back(range.first);
      counts.push_back(range.count);
    }
    json["ranges"].push_back({{"variable", bytes_to_json(name)}, {"first", firsts}, {"rows", counts}});
  }
  return json;
}

PartEntry decode_part(const Json& json) {
  PartEntry part{json.at("file"), json.at("size"), json.at("frame_checksum")};
  for (const Json& extent : json.at("extents")) {
    part.extents[bytes_from_json(extent.at("dataset"))] = {extent.at("offset"), extent.at("bytes"),
                                                           extent.at("checksums")};
  }
  for (const Json& entry : json.at("ranges")) {
    std::vector<Range>& ranges = part.ranges[bytes_from_json(entry.at("variable"))];
    for (std::size_t i = 0; i < entry.at("first").size(); ++i)
      ranges.push_back({entry.at("first").at(i), entry.at("rows").at(i)});
  }
  return part;
}

Json encode(const VariableEntry& variable) {
  Json json{{"name", bytes_to_json(variable.name)},
            {"kind", variable.kind},
            {"shape", std::vector(variable.shape.begin(), variable.shape.end())},
            {"dtype", to_string(variable.dtype)},
            {"trainable", variable.trainable}};
  if (variable.dynamic()) json["key_type"] = to_string(variable.key_type);
  for (const double value : variable.default_row) json["default_row"].push_back(encode(value));
  for (const SlotColumn& slot : variable.slots)
    json["slots"].push_back(
        {{"name", bytes_to_json(slot.name)}, {"width", slot.width}, {"initial", encode(slot.initial)}});
  if (!variable.usage.empty()) json["usage"] = variable.usage;
  if (variable.sketch) json["sketch"] = true;
  return json;
}

VariableEntry decode_variable(const Json& json) {
  VariableEntry variable{.name = bytes_from_json(json.at("name")),
                         .kind = json.at("kind"),
                         .shape = Shape(json.at("shape").get<std::vector<Index>>()),
                         .dtype = parse_dtype(json.at("dtype").get<std::string>()),
                         .key_type = parse_dtype(json.value("key_type", "int64")),
                         .trainable = json.at("trainable"),
                         .usage = json.value("usage", ""),
                         .sketch = json.value("sketch", false)};
  for (const Json& value : json.value("default_row", Json::array()))
    variable.default_row.push_back(decode_number(value));
  for (const Json& slot : json.value("slots", Json::array()))
    variable.slots.push_back(
        {bytes_from_json(slot.at("name")), slot.at("width"), decode_number(slot.at("initial"))});
  return variable;
}

}  // namespace

std::string PartEntry::to_json() const { return encode(*this).dump(); }
PartEntry PartEntry::from_json(const std::string& text) { return decode_part(Json::parse(text)); }

std::string Manifest::to_json() const {
  Json json{{"format_version", version},  {"step", step},           {"identity", identity},
            {"variables", Json::array()}, {"parts", Json::array()}, {"metadata", Json::object()}};
  for (const VariableEntry& variable : variables) json["variables"].push_back(encode(variable));
  for (const PartEntry& part : parts) json["parts"].push_back(encode(part));
  for (const auto& [key, value] : metadata) json["metadata"][bytes_to_json(key)] = bytes_to_json(value);
  return json.dump();
}

Manifest Manifest::from_json(const std::string& text) {
  const Json json = Json::parse(text);
  Manifest manifest{json.at("format_version"), json.at("step"), json.at("identity")};
  for (const Json& variable : json.at("variables")) manifest.variables.push_back(decode_variable(variable));
  for (const Json& part : json.at("parts")) manifest.parts.push_back(decode_part(part));
  for (const auto& item : json.at("metadata").items())
    manifest.metadata[bytes_from_json(item.key())] = bytes_from_json(item.value());
  return manifest;
}

}  // namespace shardgrad::detail
