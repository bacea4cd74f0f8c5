// A plug-in links none of Shardgrad. It calls that of the program or library that loads it, which exports its
// symbols for that, since a second copy would have another tape and other threads.

#include "shardgrad/apps/runs/own_code.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/stat.h>

#include <cstring>
#include <filesystem>
#include <map>
#include <mutex>

#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/base/fork.h"
#include "shardgrad/core/base/hash.h"
#include "shardgrad/core/base/strings.h"

namespace shardgrad {

void Flags::add_value(const std::string& name, Value value, const std::string& help) {
  std::visit([&](auto* variable) { table_->add(name, variable, help); }, value);
}

void Flags::add(const std::string& name, std::string& value, const std::string& help,
                const std::vector<std::string>& choices) {
  table_->add(name, &value, help).one_of(choices);
}

namespace detail {

/// The build defines it, in a source of its own.
extern const char* const kHeadersHash;

namespace {

struct Offer {
  std::string headers;
  Trainer trainer;
  OwnCode code;
};
thread_local std::vector<Offer> new_offers;

// Of the read-only segments of the loaded file that holds a function. The file itself may have been replaced
// since.
std::string hash_of_code_at(void (*function)()) {
  struct Search {
    ElfW(Addr) address;
    std::uint64_t hash = 0;
  } search{reinterpret_cast<ElfW(Addr)>(function)};
  dl_iterate_phdr(
      [](dl_phdr_info* file, std::size_t /*size*/, void* data) {
        Search& wanted = *static_cast<Search*>(data);
        const std::span segments(file->dlpi_phdr, file->dlpi_phnum);
        if (std::ranges::none_of(segments, [&](const auto& segment) {
              return wanted.address - file->dlpi_addr - segment.p_vaddr < segment.p_memsz;
            }))
          return 0;
        for (const auto& segment : segments) {
          // NOLINTNEXTLINE(performance-no-int-to-ptr)
          const auto* bytes = reinterpret_cast<const void*>(file->dlpi_addr + segment.p_vaddr);
          if (segment.p_type == PT_LOAD && (segment.p_flags & PF_W) == 0)
            wanted.hash = hash_bytes(bytes, segment.p_filesz, wanted.hash);
        }
        return 1;
      },
      &search);
  return fmt::format("{:016x}", search.hash);
}

// The loader would answer a path that it knows with the file that was there before, so each `number` spells
// it in another way.
Offer open_plugin(const std::string& path, std::size_t number) {
  std::filesystem::path spelled = std::filesystem::absolute(path).parent_path();
  for (std::size_t i = 0; i < number; ++i) spelled /= ".";
  spelled /= std::filesystem::path(path).filename();
  if (dlopen(spelled.c_str(), RTLD_NOW | RTLD_LOCAL) == nullptr)
    refuse(
        "`plugin`: {}; it must be built by shardgrad_add_model, with this build of Shardgrad and for this "
        "trainer",
        dlerror());
  std::vector<Offer> offers = std::exchange(new_offers, {});
  if (offers.size() != 1)
    refuse(
        "`plugin`: {} offers {} models; build it with shardgrad_add_model, from sources that call ctr::main "
        "or retrieval::main for one",
        path, offers.size());
  offers[0].code.plugin_hash = hash_of_code_at(offers[0].code.make_type);
  return offers[0];
}

}  // namespace

bool offer_model(const char* headers, const char* name, bool is_recommender, void (*make_type)()) {
  new_offers.push_back({headers, is_recommender ? Trainer::retrieval : Trainer::ctr, {name, make_type}});
  return true;
}

static Offer offer_of(const std::string& path) {
  static std::mutex mutex;
  static std::map<std::array<Index, 4>, Offer> loaded;
  static std::size_t attempts = 0;
  struct stat file{};
  if (stat(path.c_str(), &file) != 0) refuse("`plugin`: cannot open {}: {}", path, std::strerror(errno));
  const std::array identity{static_cast<Index>(file.st_dev), static_cast<Index>(file.st_ino),
                            Index{file.st_mtim.tv_sec}, Index{file.st_mtim.tv_nsec}};
  const NoForkScope no_fork;
  const std::scoped_lock lock(mutex);
  if (!loaded.contains(identity)) loaded.emplace(identity, open_plugin(path, attempts++));
  const Offer& offer = loaded.at(identity);
  if (offer.headers != kHeadersHash)
    refuse("`plugin`: {} was built with another version of Shardgrad; build it again", path);
  return offer;
}

Trainer trainer_of_plugin(const std::string& path) { return offer_of(path).trainer; }

OwnCode load_plugin(const std::string& path, Trainer trainer) {
  const Offer offer = offer_of(path);
  if (offer.trainer != trainer)
    refuse("`plugin`: {} holds a model for {}", path,
           trainer == Trainer::ctr ? "train_retrieval and recommend" : "train_ctr and predict_ctr");
  return offer.code;
}

OwnCode plugin_for(const std::string& name, const std::vector<std::string>& paths, Trainer trainer) {
  for (const std::string& path : paths) {
    if (OwnCode code = load_plugin(path, trainer); code.name == name) return code;
  }
  return load_plugin(paths.at(0), trainer);
}

void require_code(const std::string& name, const cli::SettingTable* own, const std::string& path) {
  if (own != nullptr && (own->owner.plugin_hash.empty() || own->owner.name == name)) return;
  refuse(
      "{} holds a model of the program {}, which alone knows its network{}; use that program, or give its "
      "plug-in with `plugin`",
      path, quote(name), own == nullptr ? "" : ", and not one of " + quote(own->owner.name));
}

cli::SettingTable own_settings_of(cli::SettingTable::Owner owner,
                                  const std::function<void(Flags&)>& add_flags) {
  cli::SettingTable table;
  table.owner = std::move(owner);
  table.section("Model", cli::Lifetime::network);
  Flags flags(table);
  add_flags(flags);
  return table;
}

std::string program_hash(const cli::SettingTable::Owner& owner) {
  static const std::string own = hash_of_code_at([] {});
  return owner.plugin_hash.empty() ? own : fmt::format("{:016x}", hash_text(own + owner.plugin_hash));
}

}  // namespace detail
}  // namespace shardgrad
