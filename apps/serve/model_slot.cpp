#include "shardgrad/apps/serve/model_slot.h"

#include <sys/stat.h>

#include <thread>

#include "shardgrad/apps/runs/run_paths.h"
#include "shardgrad/io/checkpoint/saved_parts.h"
#include "shardgrad/io/files/folders.h"

namespace shardgrad::serve {

using namespace std::chrono_literals;

ModelSlot::ModelSlot(std::filesystem::path path, std::vector<std::string> plugins)
    : path_(std::move(path)),
      plugins_(std::move(plugins)),
      served_(look()),
      tried_(served_),
      model_(std::make_shared<ServedModel>(served_.folder, plugins_, 1)) {}

std::shared_ptr<ServedModel> ModelSlot::current() const {
  const std::scoped_lock lock(mutex_);
  return model_;
}

ModelSlot::Sighting ModelSlot::look() const try {
  namespace fs = std::filesystem;
  const fs::path found = detail::model_in(path_);
  Sighting seen{fs::canonical(detail::committed_folder(found)),
                {},
                found != path_ && found != detail::RunPaths{path_}.model()};
  for (const fs::path& file : std::set<fs::path>(fs::directory_iterator(seen.folder), {})) {
    if (struct stat about{}; detail::is_checkpoint_file(file.filename()) && stat(file.c_str(), &about) == 0)
      seen.files += fmt::format("{} {} {} {}.{}\n", file.filename().string(), about.st_ino, about.st_size,
                                about.st_mtim.tv_sec, about.st_mtim.tv_nsec);
  }
  return seen;
} catch (const std::runtime_error&) {
  return {path_};  // loading will name the cause
}

void ModelSlot::swap_in(const Sighting& found) {
  if (found.is_runs_checkpoint && !served_.is_runs_checkpoint)
    fail("the run in {} has not finished", path_.string());
  std::shared_ptr<ServedModel> other =
      std::make_shared<ServedModel>(found.folder, plugins_, model_->version + 1);
  if (other->scorer.has_value() != model_->scorer.has_value())
    fail("{} holds another kind of model, which takes other requests", found.folder.string());
  served_ = found;
  {
    const std::scoped_lock lock(mutex_);
    std::swap(model_, other);
  }
  // Or the last request would have to free it.
  while (other.use_count() > 1) std::this_thread::sleep_for(1ms);
}

std::optional<std::string> ModelSlot::follow() {
  // Memory or a plug-in may have been lacking, which no file of the model shows.
  constexpr auto kRetryAfter = 30s;
  const Sighting found = look();
  const bool is_at_rest = std::exchange(last_seen_, found) == found;
  if (found == served_ && !model_->is_damaged) {
    is_behind_ = false;
    tried_ = found;
    return std::nullopt;
  }
  if (!is_at_rest || (found == tried_ && std::chrono::steady_clock::now() < tried_at_ + kRetryAfter))
    return std::nullopt;
  const bool is_repeated = std::exchange(tried_, found) == found;
  tried_at_ = std::chrono::steady_clock::now();
  try {
    swap_in(found);
    is_behind_ = false;
    return fmt::format("now serving version {} from {}, digest {}", model_->version, found.folder.string(),
                       model_->digest);
  } catch (const detail::Stopped&) {
    return std::nullopt;
  } catch (const std::exception& error) {
    if (is_behind_.exchange(true) && is_repeated) return std::nullopt;
    ++failed_loads_;
    return fmt::format("warning: version {} stays, since the new model cannot be loaded: {}", model_->version,
                       error.what());
  }
}

}  // namespace shardgrad::serve
