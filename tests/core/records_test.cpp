// The formats that are read from disk: records and TOML.
#include "core/records.hpp"

#include <gmock/gmock.h>

#include "core/toml_table.hpp"
#include "tests/support/support.hpp"

namespace shakedown {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

Records parse(const std::string& text) {
  Records records;
  parse_records(text, "file", records);
  return records;
}

Result a_result() {
  return {.benchmark = "gemm",
          .metric = "rate",
          .value = 1.5e12,
          .unit = "FLOP/s",
          .status = Status::kPass,
          .params = {{"dtype", "fp32"}, {"m", 64}, {"direct", true}},
          .nodes = {"n1"},
          .backend = "cpu",
          .rank = 0,
          .spread = spread_of({1, 2})};
}

TEST(Records, SurviveTheRoundTrip) {
  const Finding finding{.check = "gpu-straggler", .status = Status::kFail, .reason = "a\nb", .node = "n2", .rank = 3};
  const JobRecord job{
      .job_id = "7", .node = "n1", .gpus = {{.uuid = "GPU-1"}}, .events = {{.kind = "xid", .code = 79}}};
  const Records records = parse(join({to_json_line(a_result()), to_json_line(finding), to_json_line(job)}, "\r\n"));
  EXPECT_EQ(records.results, std::vector{a_result()});
  EXPECT_EQ(records.findings, std::vector{finding});
  EXPECT_EQ(records.jobs, std::vector{job});
}

TEST(Records, ATornLastLineLosesOnlyItself) {
  const std::string line = to_json_line(a_result());
  const Records records = parse(line + '\n' + line.substr(0, 40));
  EXPECT_EQ(records.results.size(), 1U);
  EXPECT_THAT(records.damaged_lines, IsEmpty());
}

TEST(Records, OtherDamageIsReportedByLine) {
  const std::string pass_without_value = R"({"type":"result","schema":1,"benchmark":"b","metric":"m","status":"pass"})";
  const Records records = parse("rubbish\n" + pass_without_value + '\n' + std::string(100000, '[') + '\n');
  EXPECT_THAT(records.results, IsEmpty());
  EXPECT_THAT(records.damaged_lines,
              ElementsAre(HasSubstr("file:1"), HasSubstr("without a value"), HasSubstr("deeper")));
}

TEST(Records, UnknownKeysAndTypesAreIgnoredButANewerSchemaIsRefused) {
  const Records records = parse(R"({"type":"finding","schema":1,"check":"c","status":"warn","new":[1]})"
                                "\n"
                                R"({"type":"new","schema":1})");
  EXPECT_EQ(records.findings.size(), 1U);
  EXPECT_THAT(test::error_from([] { parse(R"({"type":"result","schema":2})"); }), HasSubstr("use a newer Shakedown"));
}

TEST(Toml, MistakesGiveTheLine) {
  const TomlTable site =
      TomlTable::parse("\xef\xbb\xbf[site]\r\nmodlues = 1\r\nwait = '5m'\r\n", "p.toml").table("site");
  EXPECT_EQ(site.duration_s("wait"), 300);
  EXPECT_EQ(test::error_from([&] {
              site.allow_only({"modules", "wait"});
            }),
            "p.toml:2: unknown key 'modlues'; did you mean 'modules'?");
  EXPECT_EQ(test::error_from([&] { (void)site.boolean("wait"); }), "p.toml:3: 'wait' must be true or false");
  EXPECT_THAT(test::error_from([] { TomlTable::parse("\na = ", "p.toml"); }), testing::StartsWith("p.toml:2:"));
}

}  // namespace
}  // namespace shakedown
