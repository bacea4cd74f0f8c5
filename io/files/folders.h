#pragma once

// Changing folders so that a crash at any moment leaves either the old state or the new.

#include <filesystem>
#include <functional>
#include <vector>

#include "shardgrad/core/base/file.h"

namespace shardgrad::detail {

/// Tells by its name whether a file is one that we wrote.
using IsOurs = std::function<bool(const std::string& name)>;

/// Like `rename`, with an error for people.
void rename_path(const std::filesystem::path& from, const std::filesystem::path& to);

/// Like `create_directories`, but durable, and with an error for people.
void make_folders(const std::filesystem::path& folder);

/// An empty, hidden folder beside that of this name, or the one that it links to. Leftovers of earlier
/// attempts go first.
std::filesystem::path begin_folder(const std::filesystem::path& name, std::string_view identity);
/// Syncs `finished`, and puts it in the place of that folder, whose permissions and foreign files it takes
/// over.
void commit_folder(const std::filesystem::path& finished, const std::filesystem::path& name,
                   const IsOurs& is_ours);
/// `target`, or its earlier self if a crash came halfway through replacing it.
std::filesystem::path committed_folder(const std::filesystem::path& target);

/// Hides a folder at once, and then deletes it as far as it can: on NFS, a file that someone has open stays
/// for now. `sweep_leftovers` takes the rest. Files that are not ours first move to FOLDER.kept.
void discard_folder(const std::filesystem::path& folder, const IsOurs& is_ours);
/// Deletes what unfinished calls of the above left in `parent` for names that start with `prefix`.
void sweep_leftovers(const std::filesystem::path& parent, std::string_view prefix);
/// A hidden file, or one that file managers leave behind, which does not keep its folder from being replaced.
bool is_stray_file(const std::filesystem::directory_entry& entry);

/// Deletes the folders in `parent` whose names start with `prefix`, and whose `FolderLock` died with its
/// process.
void sweep_abandoned(const std::filesystem::path& parent, std::string_view prefix);

/// The steps of the folders called step-N, in order; none if `folder` does not exist.
std::vector<Index> numbered_steps(const std::filesystem::path& folder);

}  // namespace shardgrad::detail
