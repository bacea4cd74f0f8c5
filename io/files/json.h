#pragma once

#include <nlohmann/json.hpp>

#include <optional>
#include <string>

#include "shardgrad/core/error.h"

template <class T>
struct nlohmann::adl_serializer<std::optional<T>> {
  template <class AnyJson>
  static void to_json(AnyJson& json, const std::optional<T>& value) {
    json = value ? AnyJson(*value) : AnyJson();
  }
  template <class AnyJson>
  static void from_json(const AnyJson& json, std::optional<T>& value) {
    value = json.is_null() ? std::nullopt : std::optional(json.template get<T>());
  }
};

/// Stores these members of a struct under their names. One that a document lacks keeps its default.
#define SHARDGRAD_STORED NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT

namespace shardgrad::detail {

/// For reports, whose fields keep their order.
using Json = nlohmann::ordered_json;
/// For what is stored and read back. Its texts may be any bytes.
using Document = nlohmann::json;

/// For people and their tools: bytes that are not UTF-8 become U+FFFD.
std::string readable(const Json& json, int indent = -1);
/// The result `is_discarded` unless the text is JSON. Each source that names the parser takes seconds longer
/// to compile, so they share this.
Document parse_json(const std::string& text);

// JSON and TOML hold only UTF-8, but names and paths are any bytes. In a text that is not UTF-8, each byte
// from 0x80 is stored as the private-use code point U+F700 plus that byte.
std::string escape_bytes(const std::string& bytes);
std::string unescape_bytes(const std::string& text);

std::string write_document(const Document& document);
Document read_document(const std::string& text);
/// Format 1 stored each byte of a text as the code point of that number.
Document read_latin1_document(const std::string& text);

/// Throws unless all names in `stored`, of fields and of enums' values, are in `known` too.
void require_known_names(const Document& stored, const Document& known, const std::string& place);

/// Reads a struct, and throws an `InputError` for a name that it lacks: passing over one could change scores.
template <class T>
T read_strictly(const Document& stored, const std::string& place) {
  try {
    T value = stored.get<T>();
    require_known_names(stored, value, place);
    return value;
  } catch (const Document::exception& error) {
    fail<InputError>("{} cannot be read: {}", place, error.what());
  }
}

}  // namespace shardgrad::detail
