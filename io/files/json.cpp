#include "shardgrad/io/files/json.h"

#include "shardgrad/core/base/strings.h"

namespace shardgrad::detail {
namespace {

// The first two bytes of U+F780 to U+F7BF, and of U+F7C0 to U+F7FF.
constexpr std::string_view kLowEscape = "\xEF\x9E", kHighEscape = "\xEF\x9F";

bool is_utf8(const std::string& bytes) {
  try {
    return !Document(bytes).dump().empty();
  } catch (const Document::type_error&) {
    return false;
  }
}

std::string from_latin1(const std::string& text) {
  std::string bytes;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    bytes += static_cast<char>(byte < 0x80 ? byte : byte << 6 | (text[++i] & 0x3F));
  }
  return bytes;
}

Document with_texts_changed(const Document& document, std::string (*change)(const std::string&)) {
  if (document.is_string()) return change(document.get<std::string>());
  if (!document.is_structured()) return document;
  Document changed(document.type());
  for (const auto& item : document.items()) {
    Document& place = document.is_object() ? changed[change(item.key())] : changed.emplace_back();
    place = with_texts_changed(item.value(), change);
  }
  return changed;
}

}  // namespace

std::string readable(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

Document parse_json(const std::string& text) { return Document::parse(text, nullptr, false); }

std::string escape_bytes(const std::string& bytes) {
  if (unescape_bytes(bytes) == bytes && is_utf8(bytes)) return bytes;
  std::string text;
  for (const unsigned char byte : bytes) {
    if (byte >= 0x80) text += byte < 0xC0 ? kLowEscape : kHighEscape;
    text += static_cast<char>(byte < 0x80 ? byte : byte & 0xBF);
  }
  return text;
}

std::string unescape_bytes(const std::string& text) {
  if (text.find(kLowEscape[0]) == std::string::npos) return text;
  std::string bytes;
  for (std::string_view rest = text; !rest.empty();) {
    const bool is_high = rest.starts_with(kHighEscape);
    const bool is_escaped = rest.size() >= 3 && (is_high || rest.starts_with(kLowEscape));
    bytes += is_escaped ? static_cast<char>(rest[2] | (is_high ? 0x40 : 0)) : rest[0];
    rest.remove_prefix(is_escaped ? 3 : 1);
  }
  return bytes;
}

std::string write_document(const Document& document) {
  return with_texts_changed(document, escape_bytes).dump();
}

Document read_document(const std::string& text) {
  // Copying every text would take longer than parsing, and a model's first score waits for this.
  if (text.find(kLowEscape[0]) == std::string::npos && text.find("\\u") == std::string::npos)
    return Document::parse(text);
  return with_texts_changed(Document::parse(text), unescape_bytes);
}

Document read_latin1_document(const std::string& text) {
  return with_texts_changed(Document::parse(text), from_latin1);
}

void require_known_names(const Document& stored, const Document& known, const std::string& place) {
  const auto refuse = [&](const std::string& name) {
    fail<InputError>("{} holds the name {}, which this release does not know; use the one that wrote it",
                     place, quote(name));
  };
  // An unknown value of an enum has been read as its first.
  if (stored.is_string() && stored != known) refuse(stored.get<std::string>());
  for (std::size_t i = 0; stored.is_array() && i < stored.size(); ++i)
    require_known_names(stored[i], known.at(i), place);
  if (!stored.is_object()) return;
  for (const auto& item : stored.items()) {
    if (!known.contains(item.key())) refuse(item.key());
    require_known_names(item.value(), known.at(item.key()), place);
  }
}

}  // namespace shardgrad::detail
