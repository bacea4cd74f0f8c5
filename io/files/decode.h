#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "shardgrad/core/base/file.h"
#include "shardgrad/dist/communicator.h"

namespace shardgrad::detail {

/// A file that is read for a long time, as long as it was when first opened. It holds no descriptor of its
/// own unless asked to, since there may be more inputs than a process can have open.
class InputFile {
 public:
  InputFile() = default;
  explicit InputFile(std::string path);
  /// Stands for the unpacked contents of `path`, which nobody else can change.
  InputFile(std::string path, File copy)
      : path_(std::move(path)),
        first_(File::Stamp{.size = copy.size()}),
        kept_(std::move(copy)),
        is_copy_(true) {}

  void keep_open() { kept_ = open(); }

  const std::string& path() const { return path_; }
  Index size() const { return first_.size; }
  /// Throws if another file has taken its place, unless it was kept open.
  File open() const;
  const File::Stamp& first_stamp() const { return first_; }
  File::Stamp current_stamp() const { return is_copy_ ? first_ : open().stamp(); }
  [[noreturn]] void fail_changed() const;

 private:
  std::string path_;
  File::Stamp first_;
  File kept_;
  bool is_copy_ = false;
};

/// How many files of one data set may be kept open: a quarter of the process's limit, which this raises
/// first.
Index most_files_kept_open();

/// A collective that gives a scratch file for each rank of `node`, which all of them have open. The names are
/// gone before anything is written.
std::vector<File> shared_scratch_files(const Communicator& world, const Communicator& node);

enum class Content : std::uint8_t { text, any };

/// A collective that opens files for reading at any offset. Those in gzip or zstd are first unpacked to
/// scratch, once for each node. So is text that has UTF-16's byte-order mark or whose lines end in carriage
/// returns, which becomes UTF-8 with line feeds.
std::vector<InputFile> open_decoded(const Communicator& communicator, const std::vector<std::string>& paths,
                                    Content content);

}  // namespace shardgrad::detail
