#include "collector/import/import.hpp"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <map>
#include <random>

#include "judge/judge.hpp"
#include "tests/support/made_up_run.hpp"
#include "tests/support/support.hpp"

namespace shakedown::importer {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;

constexpr const char* kHeadings =
    "#       size         count      type   redop    root     time   algbw   busbw #wrong     time   algbw   busbw "
    "#wrong\n";
constexpr const char* kFooter = "# Out of bounds values : 0 OK\n# Avg bus bandwidth    : 1\n";

std::string rank_lines(int nodes, const std::string& gpu = "NVIDIA H100 80GB HBM3") {
  std::string text = "# nThread 1 nGpus 1 minBytes 8 maxBytes 8 step: 2(factor)\n";
  for (int rank = 0; rank < 8 * nodes; ++rank)
    text +=
        fmt::format("#  Rank {:2} Group  0 Pid 7 on  n{} device  {} [0x18] {}\n", rank, rank / 8 + 1, rank % 8, gpu);
  return text;
}

/// An all-reduce from 1 GiB to 8 GiB.
std::string rows(int ranks, double busbw_gb_per_s) {
  std::string text;
  const double algbw = busbw_gb_per_s * ranks / (2.0 * (ranks - 1));
  for (std::int64_t bytes = 1 << 30; bytes <= std::int64_t{8} << 30; bytes *= 2) {
    const std::string half = fmt::format("  {:7.0f}  {:6.2f}  {:6.2f}       0",
                                         static_cast<double>(bytes) / algbw / 1e3, algbw, busbw_gb_per_s);
    text += fmt::format("{:12}  {:12}     float     sum      -1{}{}\n", bytes, bytes / 4, half, half);
  }
  return text;
}

std::string whole_run(int nodes, double busbw_gb_per_s) {
  return rank_lines(nodes) + kHeadings + rows(8 * nodes, busbw_gb_per_s) + kFooter;
}

Imported read(const std::string& text, const Hints& hints = {}) { return import_text(text, "FILE", hints); }

/// "check:status" of what the file and the judge find, without skips.
Strings verdicts(const std::string& text, const Hints& hints = {}) {
  const Imported imported = read(text, hints);
  Strings words;
  for (const auto& findings :
       {imported.findings, judge::judge_imported(imported.results, test::built_in_thresholds())}) {
    for (const Finding& finding : findings) {
      if (finding.status != Status::kSkip)
        words.push_back(fmt::format("{}:{}", finding.check, to_text(finding.status)));
    }
  }
  return words;
}

/// All that was read but the line numbers.
Strings figures(const std::string& text) {
  Strings all;
  for (const Result& result : read(text).results) {
    all.push_back(fmt::format("{} {} {} {} {}", result.metric, result.value.value_or(-1), to_text(result.status),
                              to_text(result.params), join(result.nodes, ",")));
  }
  return all;
}

std::string each_line(const std::string& text, const std::function<std::string(std::string)>& change) {
  std::string changed;
  for (const std::string& line : split_lines(text)) changed += change(line) + '\n';
  return changed;
}

TEST(NcclTests, ARowGivesOurOwnMetrics) {
  const Imported imported = read(whole_run(2, 450));
  ASSERT_THAT(imported.results, SizeIs(24));
  EXPECT_THAT(imported.findings, IsEmpty());
  const Result& last = imported.results.back();
  EXPECT_EQ(to_text(last.params),
            "bytes=8589934592 collective=all_reduce dtype=fp32 op=sum placement=in_place ranks=16 scope=cluster");
  EXPECT_EQ(last.metric + ' ' + last.unit, "busbw B/s");
  EXPECT_EQ(last.value, 450e9);
  EXPECT_THAT(last.nodes, ElementsAre("n1", "n2"));
  EXPECT_NEAR(imported.results.front().value.value_or(0), 4474e-6, 1e-9);
}

TEST(NcclTests, IsReadAsPeoplePasteIt) {
  const std::string plain = whole_run(2, 450);
  std::vector<std::string> pastes{"\xef\xbb\xbf" + replace_all(plain, "\n", "\r\n"), replace_all(plain, "\n", "\r"),
                                  replace_all(plain, "  ", "\xc2\xa0 "),
                                  "Results:\n```\n" + plain + "```\nIs it good?"};
  for (const char* prefix : {" 0: ", "[1,0]<stdout>:", "2026-02-16T10:00:02.000000000Z ", "> > ", "\x1b[32m"})
    pastes.push_back(each_line(plain, [&](const std::string& line) { return prefix + std::string(trim(line)); }));
  for (const char* separator : {"\t", " | ", ",", ";"}) {
    pastes.push_back(each_line(plain, [&](const std::string& line) {
      return line.starts_with('#') ? line : join(split_words(line), separator);
    }));
  }
  pastes.push_back(replace_all(plain, ".00", ",00"));
  pastes.push_back(
      each_line(plain, [](const std::string& line) { return R"({"log":")" + line + R"(\n","stream":"stdout"})"; }));
  // Wrapped by a mail program, and broken by NCCL's log from a host whose name begins with a digit.
  pastes.push_back(replace_all(plain, "450.00       0  ", "450.00\n 0  "));
  pastes.push_back(
      replace_all(plain, "-1 ", "-17f3a:9:9 [0] NCCL INFO Launch mode 1 2 3 4\n7f3a:9:9 [1] NCCL INFO x\n "));
  pastes.push_back(replace_all(plain, "450.00       0  ", "450.00       07f3a:9:9 [0] NCCL INFO Connected\n  "));
  std::string utf16 = "\xff\xfe";
  for (const char letter : plain) utf16 += std::string{letter, '\0'};
  pastes.push_back(utf16);
  for (const std::string& paste : pastes) {
    EXPECT_EQ(figures(paste), figures(plain)) << paste;
    EXPECT_THAT(read(paste).findings, IsEmpty()) << paste;
  }
}

TEST(NcclTests, RowsWithoutHeadingsTellWhatTheyMeasured) {
  for (const auto& [row, params] : std::map<std::string, std::string>{
           {"1000000000 250000000 float sum -1 10000 100.00 187.50 0 10000 100.00 187.50 0", "all_reduce 16 2"},
           {"1000000000 250000000 float sum 10000 100.00 175.00 5e-07 10000 100.00 175.00 5e-07", "all_reduce 8 2"},
           {"1000000000 250000000 float sum -1 10000 100.00 199.90 0 10000 100.00 199.90 0", "all_reduce  2"},
           {"1000000000 62500000 float sum -1 10000 100.00 75.00 0 10000 100.00 75.00 0", "reduce_scatter 4 2"},
           {"1000000000 62500000 float none -1 10000 100.00 75.00 0 10000 100.00 75.00 0", "all_gather 4 2"},
           {"1000000000 62500000 float 10000 75.00 75.00 0e+00 10000 75.00 75.00 0e+00", "all_gather 4 2"},
           {"1000000000 62500000 float none -1 10000 100.00 75.00 0 10000 100.00 75.00 N/A", "alltoall 4 2"},
           {"1000000000 62500000 float none -1 10000 100.00 75.00 N/A 10000 100.00 75.00 N/A", " 4 2"},
           {"1000000000 250000000 float none 3 10000 100.00 100.00 0 10000 100.00 100.00 0", "broadcast  2"},
           {"1000000000 250000000 float sum 0 10000 100.00 100.00 0 10000 100.00 100.00 0", "reduce  2"},
           {"1000000000 250000000 float sum -1 10000 100.00 100.00 0 10000 100.00 100.00 N/A", "sendrecv  2"},
           {"1000000000 250000000 float sum -1 10000 100.00 175.00 0 10000 100.00 175.00 0 2026-01-01 10:00:00",
            "all_reduce 8 2"},
           {"1000000000 250000000 float sum -1 10000 100.00 175.00 0 9900 10100 10100 1.0 10000 100.00 175.00 0 9900 "
            "10100 10100 1.0",
            "all_reduce 8 2"}}) {
    const Imported imported = read(row);
    const Result& last = imported.results.back();
    EXPECT_EQ(fmt::format("{} {} {}", text_field(last.params, "collective"), text_field(last.params, "ranks"),
                          imported.results.size() / 3),
              params)
        << row;
    EXPECT_DOUBLE_EQ(imported.results.at(3).value.value_or(0), 0.01) << row;
  }
  const Imported oldest = read(
      "# bytes N type op time algbw busbw res time algbw busbw res\n"
      "10000000 10000000 char sum 2.000 5.00 7.50 0e+00 2.000 5.00 7.50 0e+00\n");
  EXPECT_DOUBLE_EQ(oldest.results.at(0).value.value_or(0), 0.002);
}

TEST(NcclTests, WrongAnswersAndBrokenRunsAreFindings) {
  const std::string head = "1000000000 250000000 float sum ";
  for (const char* wrong :
       {"-1 10000 100.00 175.00 1.04858e+06 10000 100.00 175.00 0",
        "-1 10000 100.00 175.00 1e+06 10000 100.00 175.00 0", "10000 100.00 175.00 1e+00 10000 100.00 175.00 5e-07"}) {
    EXPECT_THAT(verdicts(head + wrong), ElementsAre("silent-corruption:fail")) << wrong;
    EXPECT_EQ(read(head + wrong).results.front().value, std::nullopt);
  }
  EXPECT_THAT(verdicts(rows(8, 400) + "# Out of bounds values : 2 FAILED\n"), ElementsAre("silent-corruption:fail"));
  EXPECT_THAT(verdicts(head + "-1 10000 100.00 175.00 0 10000 150.00 262.50 0"), ElementsAre("figures-disagree:warn"));
  EXPECT_THAT(verdicts(head + "-1 10000 100.00 0.00 0 10000 100.00 0.00 0"), ElementsAre("one-rank:error"));
  EXPECT_THAT(verdicts(rows(8, 400) + head + "-1"), ElementsAre("collective-hangs-at-size:warn"));
  EXPECT_THAT(verdicts(head + "-1\n" + rows(8, 400)), ElementsAre("records-damaged:warn"));
  EXPECT_THAT(verdicts(rank_lines(1)), ElementsAre("task-no-result:error"));
  EXPECT_THAT(
      read(rank_lines(1) + head + "-1\nn1: Test NCCL failure common.cu:9 'remote error'").findings,
      ElementsAre(AllOf(Field(&Finding::node, "n1"), Field(&Finding::reason, HasSubstr("at 953.7 MiB: Test NCCL")))));
}

TEST(NcclTests, GetsTheAnalysisOfOurOwnRuns) {
  const Hints ndr{.nic_bytes_per_s = 50e9};
  EXPECT_THAT(verdicts(whole_run(1, 475) + whole_run(2, 480) + whole_run(8, 350), ndr), IsEmpty());
  EXPECT_THAT(verdicts(whole_run(1, 250)), ElementsAre("below-expected:fail"));
  EXPECT_THAT(verdicts(whole_run(4, 160), ndr), ElementsAre("below-link-rate:fail"));
  EXPECT_THAT(verdicts(whole_run(4, 160)), IsEmpty());
  EXPECT_THAT(judge::judge_imported(read(whole_run(4, 160)).results, test::built_in_thresholds()),
              ElementsAre(Field(&Finding::advice, HasSubstr("--nic-gbps"))));
  EXPECT_THAT(verdicts(rows(32, 160), {.device = "NVIDIA H200", .ranks_per_node = 8, .nic_bytes_per_s = 50e9}),
              ElementsAre("below-link-rate:fail"));
  EXPECT_THAT(verdicts(whole_run(4, 380) + whole_run(16, 190)), ElementsAre("poor-scaling:warn"));
  EXPECT_THAT(verdicts("n1:1:1 [0] NCCL INFO Using network Socket\n" + whole_run(2, 3), ndr),
              ElementsAre("wrong-fabric-measured:error"));
}

TEST(Import, OtherFilesAreRefusedByName) {
  EXPECT_THAT(test::error_from([] { read(" \r\n"); }), HasSubstr("FILE is empty"));
  EXPECT_THAT(test::error_from([] { read("\x1f\x8b\x08"); }), HasSubstr("compressed"));
  EXPECT_THAT(test::error_from([] { read("size,time\n8,12.5\n"); }), HasSubstr("FILE is in no format"));
}

TEST(NcclTests, NoDamageCrashesIt) {
  const std::string plain = "n1:1:1 [0] NCCL INFO Channel 00 : 0 -> 1 via NET/IB/0\n" + whole_run(1, 450);
  const judge::Thresholds thresholds = test::built_in_thresholds();
  std::mt19937 random(1);
  int read_count = 0;
  for (int trial = 0; trial < 300; ++trial) {
    std::string text = plain;
    for (int edit = 0; edit < 12; ++edit) {
      const std::size_t place = random() % text.size();
      text.replace(place, random() % 12, plain.substr(random() % plain.size(), random() % 24));
    }
    const std::string error = test::error_from([&] { judge::judge_imported(read(text).results, thresholds); });
    read_count += error == "nothing was thrown" ? 1 : 0;
  }
  EXPECT_EQ(read_count, 300);
}

TEST(NcclTests, ThePublicSamplesAreRead) {
  if (!test::samples_dir()) GTEST_SKIP() << "the samples are not beside the checkout";
  struct Sample {
    const char* file;
    std::size_t rows;
    double peak_gb_per_s;
    const char* collective;
    Strings findings;
  };
  for (const Sample& sample :
       std::vector<Sample>{{"rccl-1490-srun-allgather-cliff", 17, 92.66, "all_gather", {"jagged-bandwidth-curve:fail"}},
                           {"tests-369-wrong-one-size", 25, 22.87, "all_reduce", {"silent-corruption:fail"}},
                           {"ofi-65-old-info-sawtooth", 6, 42.61, "all_reduce", {"jagged-bandwidth-curve:warn"}},
                           {"nccl-2418-crash-mid-row", 0, 0, "", {"benchmark-error:error"}},
                           {"tests-78-old-alltoall-blank-redop", 2, 0.51, "alltoall", {}},
                           {"tests-287-single-rank", 1, 0, "alltoall", {"one-rank:error"}},
                           {"k8s-tester-503-tag-output", 3, 0, "all_reduce", {}},
                           {"tests-182-two-runs-interleaved", 10, 0.02, "all_reduce", {}},
                           {"nccl-340-old-headerless", 12, 21.4, "all_gather", {}},
                           {"tests-217-hang", 0, 0, "", {"task-no-result:error"}}}) {
    SCOPED_TRACE(sample.file);
    const std::string text = read_file(*test::samples_dir() / "nccl-tests" / (std::string(sample.file) + ".txt"));
    std::vector<Result> results = read(text).results;
    std::erase_if(results, [](const Result& result) {
      return result.metric != "busbw" || text_field(result.params, "placement") != "out_of_place";
    });
    EXPECT_THAT(results, SizeIs(sample.rows));
    EXPECT_EQ(verdicts(text), sample.findings);
    if (results.empty()) continue;
    EXPECT_DOUBLE_EQ(std::ranges::max(results, {}, &Result::value).value.value_or(-1), sample.peak_gb_per_s * 1e9);
    EXPECT_EQ(text_field(results.front().params, "collective"), sample.collective);
  }
}

}  // namespace
}  // namespace shakedown::importer
