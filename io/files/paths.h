#pragma once

#include <string>
#include <vector>

namespace shardgrad::detail {

/// The files that some paths, folders and shell patterns stand for; those of one folder or pattern in natural
/// order. The folder `left_out` is not searched.
std::vector<std::string> expand_paths(const std::vector<std::string>& patterns,
                                      const std::string& left_out = "");

struct FolderColumn {
  std::string name, value;
};
/// What the folders of a path say of a file's rows, as Hive and Spark write it: country=US/day=3/part-0.csv.
std::vector<FolderColumn> folder_columns(const std::string& path);

/// Without a final slash. An empty path stays empty.
std::string absolute_path(const std::string& path);
/// The same for what may be a shell pattern: wildcards in the working folder's name stay plain text.
std::string absolute_pattern(const std::string& pattern);

}  // namespace shardgrad::detail
