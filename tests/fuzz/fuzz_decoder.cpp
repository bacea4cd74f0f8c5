// gzip, zstd, UTF-16 and bare carriage returns. Marked UTF-16 is checked against a decoder written out here.

#include <algorithm>
#include <optional>

#include "fuzzing.h"
#include "shardgrad/io/files/decode.h"

namespace shardgrad::detail {
namespace {

std::optional<std::string> from_utf16be(std::string_view bytes) {
  if (bytes.size() % 2 != 0) return std::nullopt;
  const auto unit = [&](std::size_t at) {
    return at < bytes.size()
               ? static_cast<std::uint8_t>(bytes[at]) << 8 | static_cast<std::uint8_t>(bytes[at + 1])
               : 0;
  };
  std::string text;
  for (std::size_t at = 0; at < bytes.size(); at += 2) {
    int code = unit(at);
    if (code >> 11 == 0x1B) {
      const int low = unit(at += 2);
      if (code >> 10 != 0x36 || low >> 10 != 0x37) return std::nullopt;
      code = 0x10000 + ((code & 0x3FF) << 10 | (low & 0x3FF));
    }
    const int trailing = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
    text += static_cast<char>((trailing == 0 ? 0 : 0xFF80 >> trailing) | code >> 6 * trailing);
    for (int i = trailing - 1; i >= 0; --i) text += static_cast<char>(0x80 | (code >> 6 * i & 0x3F));
  }
  return text;
}

}  // namespace

void fuzz(std::string_view bytes) {
  std::optional<std::string> decoded;
  try {
    const File file = open_decoded({}, {as_file(bytes)}, Content::text).front().open();
    decoded = file.read_text(0, std::min<Index>(file.size(), 2 * std::ssize(bytes)));
  } catch (const InputError&) {
    decoded.reset();
  }
  if (!bytes.starts_with("\xFE\xFF")) return;
  std::optional<std::string> expected = from_utf16be(bytes);
  for (std::optional<std::string>* text : {&decoded, &expected}) {
    if (*text) std::ranges::replace(**text, '\r', '\n');
  }
  require(decoded == expected, "UTF-16 is decoded rightly, or refused if it is broken");
}

}  // namespace shardgrad::detail
