#include "shardgrad/apps/runs/migrate.h"
#include "shardgrad/io/schema/stored.h"
#include "support/harness.h"

namespace shardgrad::test {
namespace {

using namespace detail;
using namespace std::string_literals;

Record with_text_replaced(const Record& record, const std::string& before, const std::string& after) {
  std::string text = record.to_text();
  text.replace(text.find(before), before.size(), after);
  return read_record(Metadata{{kRecordKey, text}}, "the model");
}

TEST(EarlyStopping, AClearRiseOrALevelLossUsesUpThePatienceFaster) {
  EarlyStopping validations;
  const auto stale_after = [&](double loss) {
    validations.add({.loss = loss, .clear_rise = 0.1, .level_within = 0.01}, 0);
    return validations.stale_validations;
  };
  EXPECT_THAT(
      (std::array{stale_after(1), stale_after(0.995), stale_after(1.05), stale_after(1.2), stale_after(0.9)}),
      testing::ElementsAre(0, 3, 4, 7, 0));
}

TEST(Records, TextsComeBackAsTheirBytesAndUtf8IsStoredAsItIs) {
  const cli::Texts names{"größe", "pa\xEDs", "\xEF\x9E\x80", "a\0b"s, ""};
  const Record record{.kind = ModelKind::ctr,
                      .settings = {{"ignore", names}},
                      .data = {{"train", {.columns = {{"pa\xEDs", ~0ULL}}}}}};
  const Record back = read_record(record.to_metadata(), "");
  EXPECT_EQ(back.settings.at("ignore"), names);
  EXPECT_EQ(back.data.at("train").columns.at("pa\xEDs"), ~0ULL);
  EXPECT_THAT(record.to_text(), testing::HasSubstr("größe"));
  EXPECT_EQ(back.build.version, SHARDGRAD_VERSION);
}

TEST(Records, AnUnknownNameOrANewerFormatIsAnError) {
  const Record record{.kind = ModelKind::retrieval, .run = RunState()};
  EXPECT_THAT([&] { with_text_replaced(record, "retrieval", "ranking"); },
              FailsWith<InputError>("the model", "'ranking'"));
  EXPECT_THAT([&] { with_text_replaced(record, "best_step", "best_epoch"); },
              FailsWith<InputError>("'best_epoch'"));
  EXPECT_THAT([&] { with_text_replaced(record, "\"format_version\":2", "\"format_version\":3"); },
              FailsWith<InputError>("version 3"));
  EXPECT_THAT([&] { with_text_replaced(record, "\"first_step\":0", "\"first_step\":\"0\""); },
              FailsWith<InputError>("cannot be read"));

  Document schema = DataSchema{.columns = {{"day", Role::categorical}}};
  EXPECT_EQ(read_strictly<DataSchema>(schema, "").columns.at(0).role, Role::categorical);
  schema["columns"][0]["role"] = "weekday";
  EXPECT_THAT([&] { read_strictly<DataSchema>(schema, ""); }, FailsWith<InputError>("'weekday'"));
}

TEST(Records, Format1HasAModelsOwnFlagsFiledApart) {
  const Metadata saved{{"flag/share", "0.5\0"s},
                       {"flag/units", "3\0"s},
                       {"flag/hidden", "8\0004\0"s},
                       {"flag/start-at", "zero\0"s}};
  const Record record = read_record(saved, "", {"own-share", "units"});
  EXPECT_EQ(record.settings, (cli::SettingValues{{"hidden", {"8", "4"}}}));
  EXPECT_EQ(record.own_settings, (cli::SettingValues{{"own-share", {"0.5"}}, {"units", {"3"}}}));
}

TEST(Records, Format1KeepsAFlagThatWasAlreadyCalledOwn) {
  const Record record =
      read_record(Metadata{{"flag/fold", "2\0"s}, {"flag/own-fold", "7\0"s}}, "", {"own-fold"});
  EXPECT_EQ(record.settings, (cli::SettingValues{{"fold", {"2"}}}));
  EXPECT_EQ(record.own_settings, (cli::SettingValues{{"own-fold", {"7"}}}));
}

TEST(Records, Format1PassesOverTheKeysOfAProgramsOwnLoop) {
  const Record record = read_record(
      Metadata{{"epoch", "3"}, {"fit", "good"}, {"data/days/first", "last Monday"}, {"schema", "v2"}}, "");
  EXPECT_EQ(record.kind, ModelKind::none);
  EXPECT_TRUE(record.data.empty());
}

}  // namespace
}  // namespace shardgrad::test
