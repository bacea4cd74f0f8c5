#pragma once

// Changing folders so that a crash at any moment leaves either the old state or the new.

#include <filesystem>
#include <vector>

#include "shardgrad/core/base/file.h"

namespace shardgrad::detail {

/// Like `create_directories`, but durable, and with an error for people.
void make_folders(const std::filesystem::path& folder);

/// An empty, hidden folder beside `target`. Leftovers of earlier attempts go first.
std::filesystem::path begin_folder(const std::filesystem::path& target, std::string_view identity);
/// Syncs `finished`, and puts it in the place of `target`.
void commit_folder(const std::filesystem::path& finished, const std::filesystem::path& target);
/// `target`, or its earlier self if a crash came halfway through replacing it.
std::filesystem::path committed_folder(const std::filesystem::path& target);

/// Hides a folder at once, and then deletes it as far as it can: on NFS, a file that someone has open stays
/// for now. `sweep_leftovers` takes the rest.
void discard_folder(const std::filesystem::path& folder);
/// Deletes what unfinished calls of the above left in `parent` for names that start with `prefix`.
void sweep_leftovers(const std::filesystem::path& parent, std::string_view prefix);
/// Such as .DS_Store, which file managers and NFS leave behind. It may go with its folder.
bool is_stray_file(const std::filesystem::directory_entry& entry);

/// Deletes the folders in `parent` whose names start with `prefix`, and whose `FolderLock` died with its
/// process.
void sweep_abandoned(const std::filesystem::path& parent, std::string_view prefix);

/// The steps of the folders called step-N, in order; none if `folder` does not exist.
std::vector<Index> numbered_steps(const std::filesystem::path& folder);

}  // namespace shardgrad::detail
