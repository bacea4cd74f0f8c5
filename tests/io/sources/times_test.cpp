// A time's spelling is hashed, so stored models depend on every byte of these.

#include "shardgrad/io/sources/times.h"

#include "support/harness.h"

namespace shardgrad::test {
namespace {

using namespace detail;

TEST(Times, HaveOneSpelling) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"2024-03-09", "2024-03-09"},
      {"2024-03-09T00:00:00.000Z", "2024-03-09"},
      {"2024-03-09 14:05", "2024-03-09 14:05:00"},
      {"2024-03-09 14:05:00.250 UTC", "2024-03-09 14:05:00.25"},
      {"2024-03-09T15:05:00+01:00", "2024-03-09 14:05:00"},
      {"2024-03-01 01:00:00+0530", "2024-02-29 19:30:00"},
      {"2024-12-31 23:00:00-02", "2025-01-01 01:00:00"},
      {"2024-03-09 24:00:00", "2024-03-10"},
      {"2016-12-31 23:59:60", "2017-01-01"},
      {"1969-12-31 23:59:59.1234567891", "1969-12-31 23:59:59.123456789"},
      {"0001-01-01 00:00:00", "0001-01-01"},
      {"9999-12-31 23:59:59.999999", "9999-12-31 23:59:59.999999"}};
  NumberText buffer;
  for (const auto& [text, plain] : cases) EXPECT_EQ(plain_time(text, buffer), plain) << text;
  for (const char* text :
       {"", "2024", "2024-3-9", "2023-02-29", "20240309", "2024-03-09 14", "2024-03-09 14:05 CET"})
    EXPECT_EQ(plain_time(text, buffer), std::nullopt) << text;
}

TEST(Times, SpellTicksAsTexts) {
  NumberText buffer;
  EXPECT_EQ(spelled_time(1'709'993'100'250, 1000, buffer), "2024-03-09 14:05:00.25");
  EXPECT_EQ(spelled_time(-1, 1'000'000'000, buffer), "1969-12-31 23:59:59.999999999");
  EXPECT_EQ(spelled_time(INT64_MAX, 1'000'000, buffer), "infinity");
  EXPECT_EQ(spelled_time_of_day(50'700'250, 1000, buffer), "14:05:00.25");
}

}  // namespace
}  // namespace shardgrad::test
