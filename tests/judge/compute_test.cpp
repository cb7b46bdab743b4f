// How gemm, membw and hpl-mxp are judged and shown, on made-up figures of real machines.

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <functional>
#include <random>

#include "judge/judge.hpp"
#include "report/heat_map.hpp"
#include "report/report.hpp"
#include "run/coverage.hpp"
#include "tests/support/made_up_run.hpp"
#include "tests/support/support.hpp"

namespace shakedown::judge {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

constexpr const char* kH100 = "NVIDIA H100 80GB HBM3";
constexpr const char* kA100Pcie = "NVIDIA A100 80GB PCIe";

/// In GB/s or TFLOP/s. Nodes count from 1 and GPUs from 0.
using ByGpu = std::function<double(int node, int gpu)>;
using ByPair = std::function<double(int node, int from, int to)>;

std::string gpu_name(int gpu) { return fmt::format("gpu 0000:0{}:00", gpu); }

/// A run with a healthy BF16 GEMM, and one test "t" whose results are added by hand.
class Cluster {
 public:
  Cluster(int nodes, int gpus, std::string device = kH100)
      : nodes_(nodes), gpus_(gpus), device_(std::move(device)), run_(test::made_up_run(hosts(), gpus)) {
    run_.plan.tests.back() = {.id = "t", .group = "gpu", .ranks_per_node = gpus};
    for (Result& result : test::add_measured(run_, "gemm", hosts()).records.results) {
      result.context["device"] = device_;
      result.value = contains(device_, "A100") ? 240e12 : test::kHealthyRate;
    }
    test::add_measured(run_, "t", hosts()).records.results.clear();
  }

  run::Run& run() { return run_; }
  std::vector<Result>& results() { return run_.attempts.back().records.results; }

  Cluster& gemm(const std::string& metric, const Fields& params, const ByGpu& rate) {
    return each_gpu({.benchmark = "gemm", .metric = metric, .unit = "FLOP/s", .params = params}, rate, 1e12);
  }

  Cluster& membw(const std::string& test, const ByGpu& speed) {
    Result blank = copies(test);
    blank.context["host_link"] = "pcie";
    return each_gpu(blank, speed, 1e9);
  }

  /// A speed of 0 is no direct path.
  Cluster& peers(const ByPair& speed) {
    Result blank = copies("peer_write");
    blank.params["ranks"] = gpus_;
    for (int node = 1; node <= nodes_; ++node) {
      for (int pair = 0; pair < gpus_ * gpus_; ++pair) {
        const int from = pair / gpus_;
        const int to = pair % gpus_;
        if (from == to) continue;
        Result& result = add(blank, node, fmt::format("link {} to {}", from, to), 1e9 * speed(node, from, to));
        result.context.insert({{"from_part", gpu_name(from)}, {"to_part", gpu_name(to)}});
        if (result.value == 0) lack(result, "peer access").context["peer_access"] = "none";
      }
    }
    return *this;
  }

  Result& add(Result result, int node, const std::string& component, double value) {
    result.value = value;
    result.status = Status::kPass;
    result.nodes = {fmt::format("n{}", node)};
    result.backend = "cuda";
    result.component = component;
    result.context.insert({{"device", device_}, {"boot_id", result.nodes.front()}});
    return results().emplace_back(std::move(result));
  }

  static Result& lack(Result& result, const std::string& what) {
    result.status = Status::kSkip;
    result.reason = "there is no " + what;
    result.value.reset();
    result.context["device_lacks"] = what;
    return result;
  }

  void driver_says(int node, int gpu, const Fields& readings) {
    run_.attempts.back().records.jobs.push_back(
        {.node = fmt::format("n{}", node), .source = "plugin", .gpu_states = {{gpu_name(gpu).substr(4), readings}}});
  }

  [[nodiscard]] Judgement judged() const { return judge(run_, test::built_in_thresholds()); }
  [[nodiscard]] std::string html() const { return report::to_html(run_, judged()); }

  /// The verdict and each finding that is not a skip.
  [[nodiscard]] std::string outcome() const {
    const Judgement judgement = judged();
    Strings parts{std::string(to_text(judgement.verdict))};
    for (const Finding& finding : judgement.findings) {
      if (finding.status == Status::kSkip) continue;
      parts.emplace_back(trim(fmt::format("{} {} {} {}", to_text(finding.status), finding.check,
                                          compress_hostlist(run::nodes_named(finding)), finding.component)));
    }
    return join(parts, ", ");
  }

 private:
  [[nodiscard]] std::string hosts() const { return fmt::format("n[1-{}]", nodes_); }

  static Result copies(const std::string& test) {
    return {.benchmark = "membw", .metric = "bandwidth", .unit = "B/s", .params = {{"test", test}, {"bytes", 1 << 29}}};
  }

  Cluster& each_gpu(const Result& blank, const ByGpu& figure, double scale) {
    for (int node = 1; node <= nodes_; ++node) {
      for (int gpu = 0; gpu < gpus_; ++gpu) add(blank, node, gpu_name(gpu), scale * figure(node, gpu));
    }
    return *this;
  }

  int nodes_;
  int gpus_;
  std::string device_;
  run::Run run_;
};

auto all(double value) {
  return [value](auto...) { return value; };
}

/// But for one GPU, and the pairs that it is in.
auto all_but(double usual, int odd_node, int odd_gpu, double odd) {
  return [=](int node, auto... gpus) { return node == odd_node && ((gpus == odd_gpu) || ...) ? odd : usual; };
}

Fields large(const std::string& dtype) { return {{"dtype", dtype}, {"m", 8192}, {"n", 8192}, {"k", 8192}}; }

double bridged(int from, int to) { return from / 2 == to / 2 ? 265 : (from / 4 == to / 4 ? 24 : 9); }

TEST(Links, HealthyMachinesWithNoiseAreNeverAccused) {
  std::mt19937 random(1);  // NOLINT(cert-msc*)
  const auto around = [&](double value, double share) {
    return value * std::uniform_real_distribution(1 - share, 1 + share)(random);
  };
  for (const int nodes : {1, 2, 3, 40}) {
    Cluster switched(nodes, 8);
    switched.membw("host_to_device", [&](auto...) { return around(53, 0.06); })
        .membw("gemv", [&](auto...) { return around(2900, 0.03); })
        .peers([&](auto...) { return around(380, 0.015); });
    EXPECT_EQ(switched.outcome(), "accepted") << nodes;
    for (const int gpus : {2, 3, 5, 8}) {
      Cluster pairs(nodes, gpus, kA100Pcie);
      pairs.membw("host_to_device", [&](auto...) { return around(25, 0.06); }).peers([&](int, int from, int to) {
        return around(bridged(from, to), 0.05);
      });
      EXPECT_EQ(pairs.outcome(), "accepted") << nodes << " nodes of " << gpus;
    }
  }
}

TEST(Links, TheSameWiringNumberedOtherwiseIsHealthy) {
  Cluster cluster(4, 4, kA100Pcie);
  cluster.membw("host_to_device", all(25)).peers([](int node, int from, int to) {
    return node == 2 ? bridged((from + 1) % 4, (to + 1) % 4) : bridged(from, to);
  });
  EXPECT_EQ(cluster.outcome(), "accepted");
}

TEST(Links, OneNodeWithAnExtraBridgeAccusesNoOther) {
  Cluster cluster(3, 2, kA100Pcie);
  cluster.membw("host_to_device", all(25)).peers([](int node, int, int) { return node == 1 ? 265 : 24; });
  EXPECT_EQ(cluster.outcome(), "accepted");
}

TEST(Links, HalfTheLanesFailOnceForBothDirections) {
  Cluster cluster(1, 8);
  cluster.membw("host_to_device", all_but(55, 1, 5, 27.5)).membw("device_to_host", all_but(54, 1, 5, 27));
  cluster.driver_says(1, 5, {{"pcie_width", 8}, {"pcie_width_max", 16}});
  EXPECT_EQ(cluster.outcome(), "rejected, fail pcie-link n1 gpu 0000:05:00");
  EXPECT_EQ(cluster.judged().findings.front().reason,
            "t (host to device of 512 MiB) gave 27.5 GB/s, 50% of its peers' 55 GB/s, 57% of the expected 48 GB/s. The "
            "driver reports 8 of 16 lanes.");
}

TEST(Links, WhatMayBeTheHostsDesignOnlyWarnsAndOnce) {
  EXPECT_EQ(Cluster(4, 8).membw("host_to_device", all(26)).outcome(), "accepted, warn pcie-link n[1-4]");
  EXPECT_EQ(Cluster(1, 1).membw("host_to_device", all(26)).outcome(), "accepted, warn pcie-link n1 gpu 0000:00:00");
  EXPECT_EQ(
      Cluster(4, 4, kA100Pcie).membw("host_to_device", [](int, int gpu) { return gpu == 3 ? 12.5 : 25; }).outcome(),
      "accepted, warn pcie-link n[1-4] gpu 0000:03:00");
  EXPECT_EQ(Cluster(4, 8).membw("host_to_device", [](int node, int) { return node == 2 ? 26 : 55; }).outcome(),
            "rejected, fail pcie-link n2");
}

TEST(Links, FarMemoryDoesNotHideANarrowLink) {
  Cluster cluster(2, 4);
  cluster.membw("host_to_device", all_but(55, 1, 0, 20));
  Fields& context = cluster.results().front().context;
  context.insert({{"numa_node", 1}, {"nearest_numa_node", 0}, {"other_numa_node", 0}, {"other_numa_nodes_tried", "0"}});
  context["other_numa_bandwidth"] = 55e9;
  EXPECT_EQ(cluster.outcome(), "accepted, warn numa-far n1 gpu 0000:00:00");
  context["other_numa_bandwidth"] = 27e9;
  EXPECT_EQ(cluster.outcome(), "rejected, fail pcie-link n1 gpu 0000:00:00, warn numa-far n1 gpu 0000:00:00");
}

TEST(Links, NvlinkFaultsAreFoundOnOneNodeAlone) {
  EXPECT_EQ(Cluster(1, 8).peers(all_but(380, 1, 2, 0)).outcome(), "rejected, fail nvlink-fault n1 gpu 0000:02:00");
  EXPECT_EQ(Cluster(1, 4).peers(all_but(130, 1, 2, 40)).outcome(), "rejected, fail nvlink-fault n1 gpu 0000:02:00");
  EXPECT_EQ(Cluster(1, 8).peers(all(45)).outcome(), "rejected, fail nvlink-fault n1");
  EXPECT_EQ(Cluster(1, 4).peers(all(0)).outcome(), "accepted, warn nvlink-fault n1");
  // A board of four has a third of the links for each pair, and is held to no figure for eight.
  EXPECT_EQ(Cluster(1, 4).peers(all(130)).outcome(), "accepted");

  Cluster one_link(1, 8);
  one_link.peers(all_but(380, 1, 2, 380.0 * 17 / 18));
  EXPECT_EQ(one_link.outcome(), "accepted, warn nvlink-fault n1 gpu 0000:02:00");
  one_link.driver_says(1, 2, {{"nvlinks_down", "7"}});
  EXPECT_EQ(one_link.outcome(), "rejected, fail nvlink-fault n1 gpu 0000:02:00");
}

TEST(Links, AGpuAtTheLimitIsOneFindingAndSlowNodesAreOne) {
  Cluster borderline(3, 8);
  borderline.peers(
      [](int node, int from, int to) { return node == 1 && (from == 0 || to == 0) ? 262 + from + to : 380; });
  EXPECT_EQ(borderline.outcome(), "accepted, warn nvlink-fault n1 gpu 0000:00:00");
  EXPECT_EQ(Cluster(9, 4).peers([](int node, int, int) { return node <= 2 ? 40 : 130; }).outcome(),
            "rejected, fail nvlink-fault n[1-2]");
}

TEST(Links, WrongDataOnOnePairNamesTheLink) {
  Cluster cluster(2, 4);
  Result& result = cluster.peers(all(130)).results().front();
  result.status = Status::kFail;
  result.value.reset();
  EXPECT_EQ(cluster.outcome(), "rejected, fail silent-corruption n1 link 0000:00:00 to 0000:01:00");
}

TEST(Expected, PublishedFiguresHoldForTheirOwnSearchOnly) {
  const auto outcome = [](const char* dtype, const char* search, double rate) {
    return Cluster(1, 8).gemm("mamf", {{"dtype", dtype}, {"search", search}}, all(rate)).outcome();
  };
  EXPECT_EQ(outcome("bf16", "auto", 760), "accepted");
  EXPECT_EQ(outcome("bf16", "auto", 500), "rejected, fail compute-test-fails n1");
  EXPECT_EQ(outcome("fp8", "auto", 1000), "accepted, warn compute-test-fails n1");
  EXPECT_EQ(outcome("bf16", "64x64x64", 5), "accepted");
}

TEST(Expected, WithNothingPublishedThePeersAndThePeakAreUsedAndTheReportSaysSo) {
  EXPECT_EQ(Cluster(1, 8).gemm("rate", large("tf32"), all(150)).outcome(), "accepted, warn compute-test-fails n1");
  EXPECT_EQ(Cluster(1, 1).gemm("rate", large("tf32"), all(600)).outcome(),
            "incomplete, error above-peak n1 gpu 0000:00:00");
  EXPECT_EQ(Cluster(1, 8).membw("gemv", all(1500)).outcome(), "accepted, warn memory-slow n1");

  Cluster cluster(2, 4);
  cluster.gemm("rate", large("tf32"), all_but(350, 2, 1, 250)).gemm("rate", large("fp16"), all(680));
  EXPECT_EQ(cluster.outcome(), "rejected, fail gpu-straggler n2 gpu 0000:01:00");
  const Judgement judgement = cluster.judged();
  EXPECT_EQ(judgement.findings.front().reason,
            "t (tf32 8192x8192x8192) gave 250 TFLOP/s, 71% of the median of its 7 peers (350 TFLOP/s), 51% of the data "
            "sheet's peak of 494.5 TFLOP/s.");
  EXPECT_THAT(report::to_terminal(cluster.run(), judgement), HasSubstr("no achieved figure is published"));
  EXPECT_THAT(report::to_json(cluster.run(), judgement), HasSubstr(R"("peak":494500000000000.0,"peak_source":"Stas)"));
  EXPECT_THAT(cluster.html(), AllOf(HasSubstr("<td>unpublished</td><td>cuda</td><td>71%</td>"), HasSubstr("Lockwood"),
                                    HasSubstr("<span class=\"fail\">71%</span>"),
                                    HasSubstr("Worst: n2 gpu 0000:01:00: 250 TFLOP/s in tf32")));
}

TEST(Expected, AFigureThatMayBeCachedAccusesNobody) {
  Cluster cluster(2, 4);
  cluster.membw("gemv", all_but(2900, 1, 3, 2000));
  EXPECT_EQ(cluster.outcome(), "rejected, fail memory-slow n1 gpu 0000:03:00");
  for (Result& result : cluster.results()) result.context["may_be_cached"] = true;
  EXPECT_EQ(cluster.outcome(), "accepted");
}

TEST(Expected, WhatTheFirstReleaseMeasuredGetsNoNewLimit) {
  for (const double rate : {1.0, 5000.0}) {
    EXPECT_EQ(Cluster(1, 8).gemm("rate", large("fp32"), all(rate)).outcome(), "accepted");
    EXPECT_EQ(Cluster(1, 8).gemm("rate", {{"dtype", "bf16"}, {"m", 64}, {"n", 64}, {"k", 64}}, all(rate)).outcome(),
              "accepted");
  }
}

TEST(Expected, ATypeThatTheDeviceLacksLeavesTheRunComplete) {
  const auto lacking = [](const std::string& dtype) {
    Cluster cluster(2, 2);
    for (Result& result : cluster.gemm("rate", large(dtype), all(1)).results()) Cluster::lack(result, dtype);
    return cluster;
  };
  Cluster cluster = lacking("nvfp4");
  EXPECT_EQ(cluster.outcome(), "accepted");
  EXPECT_EQ(lacking("fp8").outcome(), "accepted, warn type-unavailable n1, warn type-unavailable n2");

  Cluster only_skips = lacking("nvfp4");
  only_skips.run().attempts.front().records.results = only_skips.results();
  EXPECT_EQ(only_skips.outcome(), "incomplete, error node-not-measured n[1-2]");
  for (Result& result : cluster.results()) result.context.erase("device_lacks");
  EXPECT_EQ(cluster.outcome(), "incomplete, error test-missing");
}

TEST(Expected, AMistakeInAUsersPeaksIsRefusedWithItsLine) {
  const auto error_in = [](const std::string& text) {
    return test::error_from([&] { test::built_in_thresholds().add(TomlTable::parse(text, "mine.toml")); });
  };
  const std::string gpu = "[[gpu]]\nid = 'x'\nname_has = ['x']\n";
  EXPECT_THAT(error_in(gpu + "peaks = { bf16 = 1e12 }"), HasSubstr("peak_source"));
  EXPECT_THAT(error_in(gpu + "peak_source = 's'\npeaks = { bf16 = 0 }"),
              AllOf(HasSubstr("mine.toml:5"), HasSubstr("above zero")));
}

TEST(ComputeView, SolvesAndGroupedGemmsGetTheirTables) {
  Cluster cluster(3, 8);
  for (const int tokens : {64, 4096}) {
    cluster.gemm("grouped_rate", {{"dtype", "bf16"}, {"model", "kimi-k2"}, {"tokens", tokens}},
                 all_but(tokens / 8.0, 1, 0, tokens == 64 ? 1 : 512));
  }
  const Fields params{{"factors", "fp16"}, {"n", 200'000}, {"grid", "2x4"}, {"ranks", 8}, {"scope", "node"}};
  for (int node = 1; node <= 3; ++node) {
    cluster.add({.benchmark = "hpl-mxp", .metric = "rate", .unit = "FLOP/s", .params = params}, node, "",
                node == 3 ? 1e15 : 2e15);
    cluster.add({.benchmark = "hpl-mxp", .metric = "time_refine", .unit = "s", .params = params}, node, "", node);
  }
  EXPECT_EQ(cluster.outcome(), "rejected, fail below-peers n3");
  EXPECT_THAT(cluster.html(), AllOf(HasSubstr("<th>64 tokens</th><th>4096 tokens</th>"),
                                    HasSubstr("<td>8 TFLOP/s</td><td>512 TFLOP/s</td>"),
                                    HasSubstr("fp16 factors, N = 200000, 2x4 grid, per node"),
                                    HasSubstr("<td>25%</td>"), HasSubstr("<td>2 s</td>")));
}

TEST(ComputeView, ASlowGpuAmongThousandsIsRedAndItsNodeGetsAMatrix) {
  Cluster cluster(256, 8);
  cluster.membw("gemv", all(2900)).membw("host_to_device", all(55)).peers(all_but(380, 201, 6, 40));
  const std::string html = cluster.html();
  EXPECT_LT(html.size(), 200'000U);
  EXPECT_THAT(html, AllOf(HasSubstr("Worst: n201 gpu 0000:06:00: nvlink-fault"), HasSubstr("<b>t on n201</b>"),
                          HasSubstr(R"(<path stroke="#d3202f" d="M50 6h1">)")));
}

TEST(HeatMap, StaysSmallAndHidesNoBadCell) {
  report::HeatMap map{.title = "<pairs>"};
  for (std::size_t row = 0; row < 300; ++row) {
    map.rows.push_back(fmt::format("a-very-long-name-of-node-{}", row));
    for (std::size_t column = 0; column < 300; ++column)
      map.cells.push_back(
          {row, column, 0.8 + 0.05 * static_cast<double>((row / 5 + column / 5) % 5), Status::kPass, "a tip"});
  }
  map.columns = map.rows;
  map.cells[300 * 123 + 299] = {123, 299, 1.5, Status::kFail, "the bad one"};
  const std::string html = heat_map(map).html();
  EXPECT_LT(html.size(), 50'000U);
  EXPECT_THAT(html, AllOf(HasSubstr(R"(stroke="#d3202f" d="M59 24h1")"), HasSubstr("Worst: the bad one"),
                          HasSubstr("the worst of 25"), HasSubstr("…name-of-node-15"), Not(HasSubstr("<pairs>"))));
  EXPECT_EQ(report::heat_map({}).html(), "");
}

}  // namespace
}  // namespace shakedown::judge
