#include "shardgrad/apps/runs/start_record.h"

#include "shardgrad/core/base/file.h"
#include "shardgrad/io/files/json.h"

namespace shardgrad::detail {
namespace {

constexpr const char* kWithdrawn = "withdrawn";

std::string as_json(const Metadata& metadata) {
  Json json = Json::object();
  for (const auto& [key, value] : metadata) json[bytes_to_json(key)] = bytes_to_json(value);
  return json.dump();
}

}  // namespace

std::optional<Metadata> StartRecord::read(const SettingHistory& settings) const {
  std::string text = "{}";
  world_.on_first_rank([&] {
    if (exists()) {
      const File file = File::open(path());
      text = file.read_text(0, file.size());
    } else if (std::filesystem::exists(run_ / "config.toml")) {
      // An earlier release wrote only this, and it is all that is left once the checkpoints have been
      // deleted.
      text = as_json(settings.from_toml(run_ / "config.toml"));
    }
  });
  const Json json = Json::parse(world_.broadcast(text), nullptr, false);
  if (!json.is_object()) fail<InputError>("{} is damaged; delete it", path().string());
  Metadata metadata;
  for (const auto& [key, value] : json.items()) metadata[bytes_from_json(key)] = bytes_from_json(value);
  return metadata.empty() ? std::nullopt : std::optional(metadata);
}

void StartRecord::write(const Metadata& metadata) const {
  world_.together([&] {
    if (world_.rank() == 0 && !run_.empty()) write_atomically(path(), as_json(metadata));
  });
}

void StartRecord::withdraw(Metadata given) const {
  given[kWithdrawn] = "";
  if (world_.rank() == 0 && !run_.empty()) write_atomically(path(), as_json(given));
}

bool StartRecord::is_withdrawn(const Metadata& record) { return record.contains(kWithdrawn); }

void StartRecord::remove() const {
  // Beside a checkpoint it is never read, so it may as well stay.
  std::error_code ignored;
  if (world_.rank() == 0 && !run_.empty()) std::filesystem::remove(path(), ignored);
}

}  // namespace shardgrad::detail
