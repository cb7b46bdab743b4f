#include "bench/hpl-mxp/gmres.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

namespace shakedown::bench::hpl {
namespace {

/// Each step keeps two whole vectors on every rank, and right factors need far fewer than this.
constexpr std::size_t kStepsPerCycle = 12;
/// Half of DBL_EPSILON, as the rules have it.
constexpr double kEpsilon = 0x1p-53;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

double dot(const Vector& left, const Vector& right) {
  return std::transform_reduce(left.begin(), left.end(), right.begin(), 0.0);
}

void add_multiple(Vector& sum, double factor, const Vector& term) {
  for (std::size_t index = 0; index < sum.size(); ++index) sum[index] += factor * term[index];
}

Vector plus_combination(Vector sum, const Vector& factors, const std::vector<Vector>& terms) {
  for (std::size_t index = 0; index < factors.size(); ++index) add_multiple(sum, factors[index], terms[index]);
  return sum;
}

/// Scales it to a length of 1, unless it has none, and returns the length that it had.
double normalise(Vector& vector) {
  const double length = std::sqrt(dot(vector, vector));
  if (length != 0) std::ranges::for_each(vector, [&](double& element) { element /= length; });
  return length;
}

/// Minimises ||length e1 - H y|| as the Hessenberg matrix H gains columns, by Givens rotations.
class LeastSquares {
 public:
  explicit LeastSquares(double length) : target_{length} {}

  void add_column(Vector column) {
    const std::size_t last = triangle_.size();
    for (std::size_t row = 0; row < last; ++row) rotations_[row].apply(column[row], column[row + 1]);
    const double length = std::hypot(column[last], column[last + 1]);
    rotations_.push_back({column[last] / length, column[last + 1] / length});
    column[last] = length;
    triangle_.push_back(std::move(column));
    target_.push_back(0);
    rotations_.back().apply(target_[last], target_[last + 1]);
  }

  [[nodiscard]] Vector solution() const {
    Vector y(target_.begin(), target_.end() - 1);
    for (std::size_t column = y.size(); column-- > 0;) {
      y[column] /= triangle_[column][column];
      for (std::size_t row = 0; row < column; ++row) y[row] -= triangle_[column][row] * y[column];
    }
    return y;
  }

  /// length e1 - H y.
  [[nodiscard]] Vector remainder() const {
    Vector rest(target_.size());
    rest.back() = target_.back();
    for (std::size_t row = rotations_.size(); row-- > 0;) rotations_[row].undo(rest[row], rest[row + 1]);
    return rest;
  }

 private:
  struct Rotation {
    double cosine;
    double sine;

    void apply(double& upper, double& lower) const {
      const double rotated = cosine * upper + sine * lower;
      lower = cosine * lower - sine * upper;
      upper = rotated;
    }
    void undo(double& upper, double& lower) const { Rotation{cosine, -sine}.apply(upper, lower); }
  };

  std::vector<Rotation> rotations_;
  std::vector<Vector> triangle_;
  Vector target_;
};

double scaled_residual(const LinearSystem& system, const Vector& residual, const Vector& x) {
  const double scale = system.matrix_norm * largest_magnitude(x) + largest_magnitude(system.right_side);
  const double scaled = largest_magnitude(residual) / (scale * static_cast<double>(x.size()) * kEpsilon);
  return system.agree(std::isfinite(scale) && std::isfinite(scaled) ? scaled : kInfinity);
}

bool is_over(double residual, int steps) {
  return residual < kResidualLimit || std::isinf(residual) || steps == kMaxSteps;
}

void run_cycle(const LinearSystem& system, Vector residual, Refinement& state) {
  const Vector start = state.x;
  LeastSquares least_squares(normalise(residual));
  std::vector<Vector> basis{std::move(residual)};
  std::vector<Vector> directions;
  do {
    directions.push_back(system.precondition(basis.back()));
    Vector next = system.multiply(directions.back());
    Vector column(basis.size());
    // The first direction is nearly the answer, so one pass leaves little but rounding errors.
    for (int pass = 0; pass < 2; ++pass) {
      for (std::size_t row = 0; row < basis.size(); ++row) {
        const double overlap = dot(basis[row], next);
        add_multiple(next, -overlap, basis[row]);
        column[row] += overlap;
      }
    }
    column.push_back(normalise(next));
    basis.push_back(std::move(next));
    least_squares.add_column(std::move(column));
    ++state.steps;
    state.x = plus_combination(start, least_squares.solution(), directions);
    residual = plus_combination(Vector(start.size()), least_squares.remainder(), basis);
  } while (!is_over(scaled_residual(system, residual, state.x), state.steps) && directions.size() < kStepsPerCycle);
}

}  // namespace

double largest_magnitude(const Vector& vector) {
  double largest = 0;
  for (const double element : vector) largest = std::isnan(element) ? kInfinity : std::max(largest, std::abs(element));
  return largest;
}

Refinement refine(const LinearSystem& system) {
  Refinement state{.x = Vector(system.right_side.size())};
  Vector residual = system.right_side;
  do {
    run_cycle(system, residual, state);
    residual = system.right_side;
    add_multiple(residual, -1, system.multiply(state.x));
    state.residual = scaled_residual(system, residual, state.x);
  } while (!is_over(state.residual, state.steps));
  return state;
}

}  // namespace shakedown::bench::hpl
