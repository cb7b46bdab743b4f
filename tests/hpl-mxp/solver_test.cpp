// The solve on each back end, on every grid that the ranks at hand allow; and its pure parts.

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>

#include "bench/hpl-mxp/results.hpp"
#include "bench/hpl-mxp/settings.hpp"
#include "device/inspect.hpp"
#include "tests/device/backend_under_test.hpp"
#include "tests/support/support.hpp"

namespace shakedown::bench::hpl {
namespace {

using testing::AllOf;
using testing::HasSubstr;

constexpr std::array<mpi::GridShape, 4> kGrids{{{1, 1}, {1, 2}, {2, 2}, {2, 3}}};

std::optional<mpi::World>& world() {
  static std::optional<mpi::World> instance;
  return instance;
}

Precision precision(std::string_view name) { return *std::ranges::find(kPrecisions, name, &Precision::name); }

/// Entry (row, column) of L below the diagonal, and otherwise of U.
double known_factor(const Problem& problem, const FasiHigham& base, std::int64_t row, std::int64_t column) {
  if (std::max(row, column) >= problem.n) return row == column ? 1 : 0;
  const double scale = row_scale(problem.seed, row);
  if (row > column) return -base.a * scale / row_scale(problem.seed, column);
  return (row == column ? 1 : -base.b) * scale * column_scale(problem.seed, column);
}

class SolverTest : public testing::Test {
 protected:
  /// Runs `check` on the first ranks, if there are enough with a device.
  template <class Check>
  void on_grid(mpi::GridShape shape, const Check& check) {
    const bool is_cpu = backend_->name() == "cpu";
    if (shape.ranks() > std::min(world()->size(), is_cpu ? world()->size() : backend_->device_count())) return;
    const bool takes_part = world()->rank() < shape.ranks();
    const mpi::Group group = world()->split(takes_part ? 0 : 1);
    if (takes_part) {
      device_ = backend_->open(is_cpu ? 0 : group.rank());
      grid_.emplace(group, *device_, shape);
      check();
      grid_.reset();
    }
    world()->quiet_barrier();
  }

  /// Null where the device lacks the type.
  std::unique_ptr<Solver> make_solver(const Problem& problem) {
    if (device_->gemm_support(problem.precision.types).level == device::Support::Level::kUnsupported) return nullptr;
    return std::make_unique<Solver>(problem, grid_->group().rank(), *device_);
  }

  /// Calls `visit` with each of this rank's entries and its place, and stores what it leaves there.
  template <class Visit>
  void for_each_entry(const LocalPart& part, const Visit& visit) {
    if (part.matrix.rows * part.matrix.columns == 0) return;
    Vector entries = device::download(*device_, part.matrix, *part.stream);
    double* entry = entries.data();
    for (std::int64_t row = 0; row < part.matrix.rows; ++row) {
      for (std::int64_t column = 0; column < part.matrix.columns; ++column) {
        visit(*entry++, part.rows.global_index(row), part.columns.global_index(column));
      }
    }
    device::upload(*device_, entries, part.matrix, *part.stream);
  }

  void expect_right_solve(const Problem& problem, int most_steps) {
    SCOPED_TRACE(to_text(params_of(problem, false)));
    const auto solver = make_solver(problem);
    if (!solver) return;
    const Outcome outcome = solver->solve(*grid_);
    EXPECT_EQ(outcome.fault(), "");
    EXPECT_LE(outcome.steps, most_steps);
    // Healthy hardware must be far from an accusation.
    EXPECT_LT(outcome.factor_error, 0.25);
    if (problem.matrix.is_dominant) return;
    const FasiHigham base = FasiHigham::for_size(problem.n);
    double worst = 0;
    for_each_entry(solver->part(), [&](double entry, std::int64_t row, std::int64_t column) {
      const double known = known_factor(problem, base, row, column);
      if (entry != known) worst = std::max(worst, largest_magnitude({(entry - known) / known}));
    });
    EXPECT_LT(worst, 1e-3 + 32 * problem.precision.roundoff);
  }

  /// The error that the check finds after `spoil` has visited each entry of right factors.
  template <class Spoil>
  double error_after(Solver& solver, const Spoil& spoil) {
    solver.generate(*grid_);
    solver.factor(*grid_);
    for_each_entry(solver.part(), spoil);
    return solver.check_factors(*grid_);
  }

  std::unique_ptr<device::Backend> backend_ = test::backend_under_test(1);
  std::unique_ptr<device::Device> device_;
  std::optional<mpi::ProcessGrid> grid_;
};

TEST_F(SolverTest, FindsTheKnownFactorsOnEveryGrid) {
  for (const mpi::GridShape grid : kGrids) {
    on_grid(grid, [&] {
      expect_right_solve({.n = 173, .block = 24, .grid = grid}, 3);
      expect_right_solve({.n = 173, .block = 32, .grid = grid, .precision = precision("fp16")}, 6);
      expect_right_solve({.n = 131, .block = 32, .grid = grid, .precision = precision("bf16"), .seed = 7}, 6);
    });
  }
}

TEST_F(SolverTest, TakesEveryPrecisionAndBothMatrices) {
  for (const mpi::GridShape grid : {kGrids[0], kGrids[2]}) {
    on_grid(grid, [&] {
      expect_right_solve({.n = 330, .block = 144, .grid = grid, .precision = precision("tf32")}, 6);
      expect_right_solve({.n = 150, .block = 48, .grid = grid, .precision = precision("fp8")}, 12);
      expect_right_solve(
          {.n = 99, .block = 32, .grid = grid, .precision = precision("fp16"), .matrix = kMatrixKinds[1]}, 6);
    });
  }
}

TEST_F(SolverTest, TakesSizesThatLeaveRanksIdle) {
  for (const mpi::GridShape grid : {kGrids[0], mpi::GridShape{3, 1}, kGrids[3]}) {
    on_grid(grid, [&] {
      expect_right_solve({.n = 1, .block = 64, .grid = grid}, 3);
      expect_right_solve({.n = 19, .block = 17, .grid = grid, .precision = precision("fp16")}, 6);
      expect_right_solve({.n = 11, .block = 3, .grid = grid}, 3);
    });
  }
}

TEST_F(SolverTest, IdentityFactorsFailThoughTheResidualPasses) {
  on_grid(kGrids[0], [&] {
    const auto solver = make_solver({.n = 200, .block = 100, .matrix = kMatrixKinds[1]});
    EXPECT_GT(error_after(*solver, [](double& entry, auto row, auto column) { entry = row == column ? 1 : 0; }), 1000);
    EXPECT_LT(solver->refine(*grid_).residual, kResidualLimit);
  });
}

TEST_F(SolverTest, SpoiltFactorsFail) {
  for (const mpi::GridShape grid : {kGrids[0], kGrids[2]}) {
    on_grid(grid, [&] {
      for (const char* name : {"fp32", "fp16"}) {
        const Problem problem{.n = 160, .block = 32, .grid = grid, .precision = precision(name)};
        const FasiHigham base = FasiHigham::for_size(problem.n);
        const auto solver = make_solver(problem);
        const auto swap_two_panels = [&](double& entry, std::int64_t row, std::int64_t column) {
          if (row >= 64 && column < 64) entry = known_factor(problem, base, row, column ^ 32);
        };
        const auto with_entry = [](double value) {
          return [value](double& entry, auto row, auto column) { entry = row == 70 && column == 133 ? value : entry; };
        };
        EXPECT_GT(error_after(*solver, swap_two_panels), 1) << name;
        EXPECT_GT(error_after(*solver, with_entry(0.5)), 1) << name;
        EXPECT_TRUE(std::isinf(error_after(*solver, with_entry(NAN)))) << name;
        const Refinement refinement = solver->refine(*grid_);
        EXPECT_TRUE(std::isinf(refinement.residual));
        EXPECT_EQ(refinement.steps, 1);
      }
    });
  }
}

// The error is twice the tolerance of these entries, and within that of their row's diagonal.
TEST_F(SolverTest, TheDiagonalHidesNoSmallError) {
  on_grid(kGrids[0], [&] {
    const auto solver = make_solver({.n = 256, .block = 32});
    for (std::int64_t spoilt = 100; spoilt < 112; ++spoilt) {
      const auto nudge = [&](double& entry, auto row, auto column) {
        if (row == 0 && column == spoilt) entry *= 1.0025;
      };
      EXPECT_GT(error_after(*solver, nudge), 1) << spoilt;
    }
    const auto nudge_diagonal = [](double& entry, auto row, auto column) {
      if (row == 255 && column == 255) entry *= 1.001;
    };
    EXPECT_GT(error_after(*solver, nudge_diagonal), 1);
  });
}

TEST(CyclicAxis, DealsEachIndexToOneOwnerInOrder) {
  for (int sample = 0; sample < 40 * 7 * 4; ++sample) {
    mpi::CyclicAxis axis{sample % 40, 1 + sample / 40 % 7, 1 + sample / 40 / 7};
    std::vector<std::int64_t> dealt(static_cast<std::size_t>(axis.owners));
    for (std::int64_t index = 0; index < axis.length; ++index) {
      axis.own = axis.owner_of(index / axis.block);
      std::int64_t& count = dealt[static_cast<std::size_t>(axis.own)];
      ASSERT_EQ(axis.local_before(index), count);
      ASSERT_EQ(axis.global_index(count++), index);
    }
    for (axis.own = 0; axis.own < axis.owners; ++axis.own) {
      ASSERT_EQ(axis.local_length(), dealt[static_cast<std::size_t>(axis.own)]);
    }
  }
}

TEST(FasiHigham, HasAConditionNumberOfAThousand) {
  // By hand: the matrix is {{1, -1}, {-0.5, 1.5}}, and its inverse {{1.5, 1}, {0.5, 1}}.
  EXPECT_DOUBLE_EQ((FasiHigham{0.5, 1}.condition_number(2)), 2 * 2.5);
  for (const std::int64_t n : {100, 6000, 1'000'000}) EXPECT_NEAR(FasiHigham::for_size(n).condition_number(n), 1000, 1);
}

/// A cyclic shift, on which GMRES makes no progress until its last step.
LinearSystem shift_system(std::size_t n) {
  Vector b(n);
  b[0] = 1;
  return {.multiply =
              [](Vector x) {
                std::rotate(x.begin(), x.end() - 1, x.end());
                return x;
              },
          .precondition = [](const Vector& x) { return x; },
          .agree = [](double own) { return own; },
          .matrix_norm = 1,
          .right_side = b};
}

TEST(Gmres, ConvergesInNStepsAndGivesUpAfterFifty) {
  const Refinement small = refine(shift_system(5));
  EXPECT_EQ(small.steps, 5);
  EXPECT_THAT(small.x, testing::ElementsAre(0, 0, 0, 0, 1));
  const Refinement stalled = refine(shift_system(64));
  EXPECT_EQ(stalled.steps, 50);
  // x is still 0, so this is ||b|| / (||b|| n eps).
  EXPECT_DOUBLE_EQ(stalled.residual, 0x1p53 / 64);
}

TEST(Results, TheRateIsTheOfficialCountOverAllTheTime) {
  const Problem problem{.n = 6000};
  const Outcome quick{.generate_s = 9, .factor_s = 0.75, .refine_s = 0.25, .check_s = 9, .residual = 1};
  const Outcome stalled{.factor_s = 2, .refine_s = 1, .residual = 15.9};
  const std::vector<Result> results = results_of(problem, {quick, stalled}, {}, {});
  EXPECT_DOUBLE_EQ(*results[0].value, 144'054'000'000.0 / 2);
  EXPECT_EQ(results[1].value, 15.9);
  for (const Outcome& wrong : {Outcome{.residual = 16}, Outcome{.factor_error = 1}, Outcome{.residual = INFINITY}}) {
    EXPECT_THAT(results_of(problem, {quick, wrong}, {}, {}),
                testing::Each(AllOf(testing::Field(&Result::status, Status::kFail),
                                    testing::Field(&Result::value, std::nullopt))));
  }
}

Problem chosen(const std::string& arguments, Resources resources) {
  return choose_problems(read_settings(Options(declared_options(), split_words(arguments))), resources).front();
}

TEST(Settings, DefaultsFollowTheRanksAndTheMemory) {
  const Problem node = chosen("", {8, 85e9, true});
  EXPECT_EQ(node.grid, (mpi::GridShape{2, 4}));
  EXPECT_EQ(node.precision.name, "fp16");
  EXPECT_EQ(node.n % 512, 0);
  EXPECT_NEAR(node.memory_bytes() / 85e9, 0.84, 0.01);
  EXPECT_EQ(chosen("", {7, 1e9, false}).grid, (mpi::GridShape{1, 7}));
  EXPECT_LE(2 * chosen("--n 12000", {2, 1e10, false}).memory_bytes(), 4.5 * 12000 * 12000 + 64e6);
}

TEST(Settings, ARefusalGivesTheLargestSizeThatFits) {
  const Resources small{2, 1e9, false};
  const std::string refusal = test::error_from([&] { chosen("--n 100000", small); });
  ASSERT_THAT(refusal, HasSubstr("The largest N that fits is "));
  const std::int64_t largest = std::stoll(split_words(refusal).back());
  EXPECT_EQ(chosen("--n " + std::to_string(largest), small).n, largest);
  EXPECT_EQ(test::error_from([&] { chosen("--n " + std::to_string(largest + 1), small); }).find("--n"), 0);
  EXPECT_THAT(test::error_from([&] { chosen("--grid 2x2", small); }), HasSubstr("4 ranks, and the solve has 2"));
  EXPECT_THAT(test::error_from([&] { chosen("--grid 2", small); }), HasSubstr("such as 2x4"));
  EXPECT_THAT(test::error_from([&] { chosen("--factors fp8 --block 24", small); }), HasSubstr("multiple of 16"));
}

}  // namespace
}  // namespace shakedown::bench::hpl

int main(int argc, char** argv) {
  testing::InitGoogleMock(&argc, argv);
  shakedown::bench::hpl::world().emplace();
  const int status = RUN_ALL_TESTS();
  shakedown::bench::hpl::world().reset();
  return status;
}
