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

TEST(Times, AreReadAsTheyAreWritten) {
  using enum TimeFormat;
  const auto read = [](const char* text, TimeFormat format = plain) {
    NumberText buffer;
    const std::optional<Moment> moment = moment_in(Cell::of(text), format);
    return std::string(moment ? spelled_time(*moment, buffer) : "none");
  };
  for (const char* text :
       {"2024-03-09t14:05z", "2024-03-09 15:05:00 +0100", "2024-03-09T15:05+01:00[Europe/Paris]",
        "Sat Mar 09 2024 09:05:00 GMT-0500 (Eastern Standard Time)", "Sat Mar 09 14:05:00 +0000 2024",
        "March 9th, 2024 at 2:05 pm", "09-MAR-24 14:05", "2024年3月9日 14:05", "2024-03-09 15:05 CET",
        "1709993100000", "2024-03-09T14:05Z[UTC]", "[09/Mar/2024:14:05:00 +0000]",
        "09-MAR-24 02.05.00.000000 PM", "2024-03-09-14.05.00.000000", "9.3.2024 14.05",
        "Mar 9 2024 2:05:00:000PM", "9 Mar 2024, 2:05 p. m."})
    EXPECT_EQ(read(text), "2024-03-09 14:05:00") << text;
  EXPECT_EQ(read("2024-03-09T14:05,5"), "2024-03-09 14:05:30");
  EXPECT_EQ(read("3/9/2024 12:05 AM", mdy), "2024-03-09 00:05:00");
  EXPECT_EQ(read("24/03/09", ymd), "2024-03-09");
  EXPECT_EQ(read("1709993100123456789"), "2024-03-09 14:05:00.123456789");
  EXPECT_EQ(read("-1500", ms), "1969-12-31 23:59:58.5");
  for (const char* text : {"3/9/2024", "31/02/2024", "2024-03-09 14:05 CST", "2024-03-09 25",
                           "2024-03-09 14:99:00", "9 March", "14:05", "12345", "1 2 2024"})
    EXPECT_EQ(read(text), "none") << text;
}

TEST(Times, SpellTicksAsTexts) {
  NumberText buffer;
  EXPECT_EQ(spelled_time(moment_at(1'709'993'100'250, 1000), buffer), "2024-03-09 14:05:00.25");
  EXPECT_EQ(spelled_time(moment_at(-1, 1'000'000'000), buffer), "1969-12-31 23:59:59.999999999");
  EXPECT_EQ(spelled_time(moment_at(INT64_MAX, 1'000'000), buffer), "infinity");
  EXPECT_EQ(spelled_time_of_day(50'700'250, 1000, buffer), "14:05:00.25");
}

}  // namespace
}  // namespace shardgrad::test
