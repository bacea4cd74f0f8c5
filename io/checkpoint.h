#pragma once

// Checkpoints: folders of HDF5 files that restore onto any number of ranks and partitions. Everything here is
// a collective, needs a file system that all ranks share, and fails on every rank alike.

#include <filesystem>
#include <functional>
#include <map>
#include <memory>

#include "shardgrad/core/error.h"
#include "shardgrad/dist/store.h"

namespace shardgrad {

using Metadata = std::map<std::string, std::string>;
using Renaming = std::function<std::string(const std::string& name)>;

struct SaveOptions {
  std::vector<std::string> only;  ///< shell patterns on names; all variables if empty
  Renaming rename;                ///< from the store's names to the saved ones
  bool training_state = true;     ///< optimizer slots, and what admission and eviction have counted
  Metadata metadata;              ///< the caller's own state
  /// Without training state: float32 tables with over four values a row are saved in 8 bits, with a scale for
  /// each row.
  bool quantize = false;
};

/// All or nothing: `folder` appears, or replaces an older checkpoint, only once every byte is on disk.
void save_checkpoint(const VariableStore& store, const std::filesystem::path& folder,
                     const SaveOptions& options = {});

struct RestoreOptions {
  std::vector<std::string> only;  ///< shell patterns on saved names; other variables are left alone
  Renaming rename;                ///< from the saved names to the store's
  /// Slots and counts, and without `only` the step. If false, slots start afresh.
  bool training_state = true;
  bool partial = false;  ///< report what does not match instead of failing
  bool delayed = false;  ///< variables made later take their saved values, and skip their initializers
  std::vector<std::string> except;  ///< shell patterns on names that are passed over, saved or in the store
  /// Without training state: tables that `can_be_mapped` stay in the files, where they can only be looked up.
  /// Damage then shows at the lookup that would read it.
  bool mapped = false;
};

/// What a restore has done, by the store's names. A delayed restore goes on adding to it.
struct Restoration {
  std::vector<std::string> matched;
  std::vector<std::string> missing;     ///< in the store, but not saved
  std::vector<std::string> unused;      ///< saved, but not in the store
  std::vector<std::string> mismatched;  ///< in both, with another kind, shape or type

  /// Throws unless every variable was matched.
  void assert_consumed() const;
};

struct SavedVariable {
  std::string name;
  Shape shape;  ///< [keys, dim] for a dynamic one
  DType dtype = DType::float32;
  bool dynamic = false;
  bool trainable = true;
  std::vector<std::string> slots;
  Index bytes = 0;  ///< with keys and training state
  bool quantized = false;
};

namespace detail {
class SavedParts;
}

/// A checkpoint or an exported model on disk. Opening checks that all its files are there, whole and its own.
class Checkpoint {
 public:
  explicit Checkpoint(const std::filesystem::path& folder, const Communicator& communicator = {});

  Index step() const;
  int format_version() const;
  const Metadata& metadata() const;
  std::vector<SavedVariable> variables() const;
  /// True of any model in format 2, and of a checkpoint that is whole.
  bool can_be_mapped() const;

  /// Each rank reads and checks only what it will own. A mismatch is found before anything changes. Damage to
  /// the values shows only as they are read, and leaves the variables unfit for use until they are restored
  /// again.
  std::shared_ptr<const Restoration> restore(const VariableStore& store,
                                             const RestoreOptions& options = {}) const;

  /// Makes a variable in `scope` from the saved one of that name, whatever its kind.
  AnyVariable load(const Scope& scope, const std::string& name, bool training_state = false) const;

  /// Reads and checks every byte.
  void verify() const;

 private:
  std::shared_ptr<detail::SavedParts> parts_;
};

}  // namespace shardgrad
