#include "shardgrad/io/checkpoint/manifest.h"
#include "shardgrad/io/files/json.h"

namespace shardgrad::detail {
namespace {

// JSON has no NaN or infinity, so these are text.
Document encode(double number) {
  return std::isfinite(number) ? Document(number) : Document(fmt::format("{}", number));
}
double decode_number(const Document& json) {
  return json.is_string() ? std::stod(json.get<std::string>()) : json.get<double>();
}

Document encode(const PartEntry& part) {
  Document json{{"file", part.file},
                {"size", part.size},
                {"frame_checksum", part.frame_checksum},
                {"extents", Document::array()},
                {"ranges", Document::array()}};
  if (part.is_increment) json["is_increment"] = true;
  json["checked_bytes"] = part.checked_bytes;
  for (const auto& [path, extent] : part.extents) {
    json["extents"].push_back({{"dataset", path},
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
    json["ranges"].push_back({{"variable", name}, {"first", firsts}, {"rows", counts}});
  }
  return json;
}

PartEntry decode_part(const Document& json) {
  PartEntry part{json.at("file"), json.at("size"), json.at("frame_checksum")};
  part.is_increment = json.value("is_increment", false);
  part.checked_bytes = json.value("checked_bytes", kChunkBytes);
  for (const Document& extent : json.at("extents")) {
    part.extents[extent.at("dataset")] = {extent.at("offset"), extent.at("bytes"), extent.at("checksums")};
  }
  for (const Document& entry : json.at("ranges")) {
    std::vector<Range>& ranges = part.ranges[entry.at("variable")];
    for (std::size_t i = 0; i < entry.at("first").size(); ++i)
      ranges.push_back({entry.at("first").at(i), entry.at("rows").at(i)});
  }
  return part;
}

Document encode(const VariableEntry& variable) {
  Document json{{"name", variable.name},
                {"kind", variable.kind},
                {"shape", std::vector(variable.shape.begin(), variable.shape.end())},
                {"dtype", to_string(variable.dtype)},
                {"trainable", variable.trainable}};
  if (variable.dynamic()) json["key_type"] = to_string(variable.key_type);
  for (const double value : variable.default_row) json["default_row"].push_back(encode(value));
  for (const SlotColumn& slot : variable.slots)
    json["slots"].push_back({{"name", slot.name}, {"width", slot.width}, {"initial", encode(slot.initial)}});
  if (!variable.usage.empty()) json["usage"] = variable.usage;
  if (variable.sketch) json["sketch"] = true;
  if (variable.is_quantized) json["is_quantized"] = true;
  return json;
}

VariableEntry decode_variable(const Document& json) {
  VariableEntry variable{.name = json.at("name"),
                         .kind = json.at("kind"),
                         .shape = Shape(json.at("shape").get<std::vector<Index>>()),
                         .dtype = parse_dtype(json.at("dtype").get<std::string>()),
                         .key_type = parse_dtype(json.value("key_type", "int64")),
                         .trainable = json.at("trainable"),
                         .usage = json.value("usage", ""),
                         .sketch = json.value("sketch", false),
                         .is_quantized = json.value("is_quantized", false)};
  for (const Document& value : json.value("default_row", Document::array()))
    variable.default_row.push_back(decode_number(value));
  for (const Document& slot : json.value("slots", Document::array()))
    variable.slots.push_back({slot.at("name"), slot.at("width"), decode_number(slot.at("initial"))});
  return variable;
}

}  // namespace

std::string PartEntry::to_json() const { return write_document(encode(*this)); }
PartEntry PartEntry::from_json(const std::string& text) { return decode_part(read_document(text)); }

std::string Manifest::to_json() const {
  Document json{{"format_version", version},  {"step", step},
                {"identity", identity},       {"variables", Document::array()},
                {"parts", Document::array()}, {"metadata", metadata}};
  for (const VariableEntry& variable : variables) json["variables"].push_back(encode(variable));
  if (!optimizer_steps.empty()) json["optimizer_steps"] = optimizer_steps;
  for (const PartEntry& part : parts) json["parts"].push_back(encode(part));
  return write_document(json);
}

Manifest Manifest::from_json(const std::string& text) {
  Document json = read_document(text);
  if (json.at("format_version") == 1) json = read_latin1_document(text);
  Manifest manifest{json.at("format_version"), json.at("step"), json.at("identity")};
  for (const Document& variable : json.at("variables"))
    manifest.variables.push_back(decode_variable(variable));
  for (const Document& part : json.at("parts")) manifest.parts.push_back(decode_part(part));
  json.at("metadata").get_to(manifest.metadata);
  json.value("optimizer_steps", Document::object()).get_to(manifest.optimizer_steps);
  return manifest;
}

}  // namespace shardgrad::detail
