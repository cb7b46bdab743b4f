#pragma once

#include <cstdint>
#include <string>

#include "device/views.hpp"

// The operands of the coarse operations that a vendor's library serves. Every matrix here needs one stride of 1.
namespace shakedown::device {

struct GemmTypes {
  DataType input = DataType::kFp32;
  /// The input's type, or FP32 for a 16-bit input. Sums are kept in FP32, or in FP64 for FP64.
  DataType output = DataType::kFp32;
  /// Lets FP32 inputs be rounded to TF32. Without it FP32 is true FP32.
  bool tf32 = false;
  bool operator==(const GemmTypes&) const = default;
};

/// c = alpha * a * b + beta * c, with a of M x K, b of K x N and c of M x N. When beta is 0, c is not read.
struct Gemm {
  Matrix a;
  Matrix b;
  Matrix c;
  double alpha = 1;
  double beta = 0;
  bool tf32 = false;

  [[nodiscard]] GemmTypes types() const { return {a.type, c.type, tf32}; }
};

struct Support {
  enum class Level : std::uint8_t { kNative, kEmulated, kUnsupported };
  Level level = Level::kNative;
  /// How it is emulated, or why it is unsupported.
  std::string reason;
};

enum class Tuning : std::uint8_t {
  /// The library's first choice. Planning touches no operand.
  kFirstChoice,
  /// Times the library's candidates on the operands and keeps the fastest. This overwrites c and waits for the stream.
  kByTiming,
};

enum class Side : std::uint8_t { kLeft, kRight };
enum class Triangle : std::uint8_t { kLower, kUpper };

/// Overwrites b with the x of a * x = b (left) or x * a = b (right). FP32 or FP64.
struct TriangularSolve {
  Matrix a;
  Matrix b;
  Side side = Side::kLeft;
  Triangle triangle = Triangle::kLower;
  /// Takes the diagonal as ones, without reading it.
  bool unit_diagonal = false;
};

/// output = softmax(query * key' / sqrt(head size)) * value, for one sequence. A row is a token, and holds its heads
/// side by side. Each key and value head serves heads / kv_heads neighbouring query heads.
struct Attention {
  Matrix query;
  Matrix key;
  Matrix value;
  Matrix output;
  int heads = 1;
  int kv_heads = 1;
  /// The queries are the last tokens of the keys' sequence, and none sees a later one.
  bool causal = false;
};

}  // namespace shakedown::device
