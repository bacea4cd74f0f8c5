#pragma once

#include <nlohmann/json.hpp>

#include <optional>
#include <string>

namespace shardgrad::detail {

using Json = nlohmann::ordered_json;

// JSON holds only UTF-8, but names, tokens and paths are any bytes. These carry each byte as the code point
// of that number, which gives them all back.

inline std::string bytes_to_json(std::string_view bytes) {
  std::string text;
  for (const char c : bytes) {
    const auto byte = static_cast<unsigned char>(c);
    if (byte >= 0x80) text += static_cast<char>(0xC0 | byte >> 6);
    text += static_cast<char>(byte >= 0x80 ? byte & 0xBF : byte);
  }
  return text;
}

inline std::string bytes_from_json(const std::string& text) {
  std::string bytes;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    bytes += static_cast<char>(byte < 0x80 ? byte : byte << 6 | (text[++i] & 0x3F));
  }
  return bytes;
}

inline Json or_null(const std::optional<double>& value) { return value ? Json(*value) : Json(); }

/// For people and their tools: bytes that are not UTF-8 become U+FFFD.
inline std::string readable(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace shardgrad::detail
