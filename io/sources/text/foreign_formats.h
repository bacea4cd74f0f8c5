#pragma once

// Formats that are recognised but not read. Each refusal names the format and a way to convert it.

#include <string>
#include <string_view>
#include <vector>

namespace shardgrad::detail {

/// `head` is the start of the file.
bool is_parquet(const std::string& path, std::string_view head);

void refuse_foreign_bytes(const std::string& path, std::string_view head);
void refuse_foreign_lines(const std::string& path, const std::vector<std::string_view>& lines);

}  // namespace shardgrad::detail
