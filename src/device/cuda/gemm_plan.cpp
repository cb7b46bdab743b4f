#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <map>
#include <vector>

#include "device/cuda/blas.hpp"

namespace shakedown::device::cuda {
namespace {

constexpr int kCandidates = 8;
/// Candidates take turns, so that a GPU whose clock is still settling favours none of them.
constexpr int kTimingRounds = 2;
constexpr double kTimingRoundS = 0.01;
constexpr double kMaxRunsPerRound = 20;

using Layout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;
using Operation = Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy>;
using Preference = Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy>;
using Algorithm = cublasLtMatmulAlgo_t;
/// Of a, b and c, in bytes.
using Alignments = std::array<std::uint32_t, 3>;

Alignments alignments_of(const Gemm& gemm) {
  return {alignment_bytes(gemm.a.data), alignment_bytes(gemm.b.data), alignment_bytes(gemm.c.data)};
}

Layout make_layout(const Gpu& gpu, const Matrix& matrix) {
  const Storage storage = storage_of(matrix);
  // The library counts FP4 values, and not their bytes.
  const std::int64_t packing = values_per_element(matrix.type);
  cublasLtMatrixLayout_t layout = nullptr;
  gpu.check(
      cublasLtMatrixLayoutCreate(&layout, cuda_type(matrix.type), static_cast<std::uint64_t>(storage.rows * packing),
                                 static_cast<std::uint64_t>(storage.columns), storage.leading * packing),
      "cublasLtMatrixLayoutCreate");
  return Layout(layout);
}

template <class Value>
void set_attribute(const Gpu& gpu, const Operation& operation, cublasLtMatmulDescAttributes_t attribute, Value value) {
  gpu.check(cublasLtMatmulDescSetAttribute(operation.get(), attribute, &value, sizeof value),
            "cublasLtMatmulDescSetAttribute");
}

/// The heuristic, too, wants them in the descriptor.
void point_at_scales(const Gpu& gpu, const Operation& operation, const Gemm& gemm) {
  if (!gemm.types().block_scaled) return;
  set_attribute(gpu, operation, CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, gemm.a_scales.data);
  set_attribute(gpu, operation, CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, gemm.b_scales.data);
}

Gemm restate(const Gemm& gemm) {
  const Gemm restated = with_column_major_result(gemm);
  if (is_narrow(gemm.a.type)) require_narrow_layout(restated);
  return restated;
}

// Plain FP8 keeps the library's defaults: scales of 1, and no fast accumulation, which would lose low bits of the sums.
Operation make_operation(const Gpu& gpu, const Gemm& gemm) {
  cublasLtMatmulDesc_t operation = nullptr;
  const cudaDataType_t scale_type = gemm.a.type == DataType::kFp64 ? CUDA_R_64F : CUDA_R_32F;
  gpu.check(cublasLtMatmulDescCreate(&operation, compute_type(gemm.types()), scale_type), "cublasLtMatmulDescCreate");
  Operation owner(operation);
  set_attribute<std::int32_t>(gpu, owner, CUBLASLT_MATMUL_DESC_TRANSA, operation_on(storage_of(gemm.a)));
  set_attribute<std::int32_t>(gpu, owner, CUBLASLT_MATMUL_DESC_TRANSB, operation_on(storage_of(gemm.b)));
#if SHAKEDOWN_CUBLAS_HAS_BLOCK_SCALES
  if (gemm.types().block_scaled) {
    const std::int32_t mode = gemm.a.type == DataType::kFp8 ? CUBLASLT_MATMUL_MATRIX_SCALE_VEC32_UE8M0
                                                            : CUBLASLT_MATMUL_MATRIX_SCALE_VEC16_UE4M3;
    set_attribute(gpu, owner, CUBLASLT_MATMUL_DESC_A_SCALE_MODE, mode);
    set_attribute(gpu, owner, CUBLASLT_MATMUL_DESC_B_SCALE_MODE, mode);
  }
#endif
  point_at_scales(gpu, owner, gemm);
  return owner;
}

Preference make_preference(const Gpu& gpu, const Gemm& gemm) {
  cublasLtMatmulPreference_t preference = nullptr;
  gpu.check(cublasLtMatmulPreferenceCreate(&preference), "cublasLtMatmulPreferenceCreate");
  Preference owner(preference);
  const auto set = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
    gpu.check(cublasLtMatmulPreferenceSetAttribute(preference, attribute, &value, sizeof value),
              "cublasLtMatmulPreferenceSetAttribute");
  };
  set(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, std::uint64_t{CudaStream::kWorkspaceBytes});
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment_bytes(gemm.a.data));
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment_bytes(gemm.b.data));
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment_bytes(gemm.c.data));
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment_bytes(gemm.c.data));
  if (element_bytes(gemm.c.type) == 2) {
    // The other schemes round partial sums to the output's type, which would look like a wrong answer.
    set(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, std::uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  }
  return owner;
}

class CudaGemmPlan final : public GemmPlan {
 public:
  CudaGemmPlan(cublasLtHandle_t library, const Gemm& gemm, Tuning tuning, CudaStream& stream)
      : gpu_(stream.gpu()),
        library_(library),
        planned_(gemm),
        restated_(restate(gemm)),
        operation_(make_operation(gpu_, restated_)),
        a_(make_layout(gpu_, restated_.a)),
        b_(make_layout(gpu_, restated_.b)),
        c_(make_layout(gpu_, restated_.c)) {
    const bool timed = tuning == Tuning::kByTiming;
    const std::vector<Algorithm> choices = candidates(restated_, timed ? kCandidates : 1);
    const std::size_t chosen = choices.size() > 1 ? fastest_of(choices, stream) : 0;
    use(choices, chosen);
    if (timed) description_ += ", chosen by timing";
  }

  void run(Stream& stream) override { run_restated(restated_, activate(stream)); }

  void run(const Gemm& gemm, Stream& stream) override {
    require_same_layout(planned_, gemm);
    run_restated(restate(gemm), activate(stream));
  }

  bool choose_candidate(std::size_t index, Stream& stream) override {
    CudaStream& active = activate(stream);
    point_at_scales(gpu_, operation_, restated_);
    const std::vector<Algorithm> choices = candidates(restated_, kCandidates);
    if (index >= choices.size() || std::isinf(seconds_per_run(choices[index], 1, active))) return false;
    use(choices, index);
    return true;
  }

  [[nodiscard]] std::string description() const override { return description_; }

 private:
  void use(const std::vector<Algorithm>& choices, std::size_t index) {
    algorithms_[alignments_of(restated_)] = choices[index];
    description_ = fmt::format("cublasLtMatmul, heuristic {} of {}", index + 1, choices.size());
  }

  /// At least one, in the library's order of preference.
  [[nodiscard]] std::vector<Algorithm> candidates(const Gemm& gemm, int wanted) const {
    std::array<cublasLtMatmulHeuristicResult_t, kCandidates> results{};
    int found = 0;
    gpu_.check(cublasLtMatmulAlgoGetHeuristic(library_, operation_.get(), a_.get(), b_.get(), c_.get(), c_.get(),
                                              make_preference(gpu_, gemm).get(), wanted, results.data(), &found),
               "cublasLtMatmulAlgoGetHeuristic");
    std::vector<Algorithm> algorithms;
    for (const auto& result : std::span(results).first(static_cast<std::size_t>(found))) {
      if (result.state == CUBLAS_STATUS_SUCCESS) algorithms.push_back(result.algo);
    }
    if (algorithms.empty()) gpu_.fail("cublasLtMatmulAlgoGetHeuristic", "it has no algorithm for these operands");
    return algorithms;
  }

  /// An algorithm holds only for the alignments that it was chosen for.
  void run_restated(const Gemm& gemm, CudaStream& stream) {
    point_at_scales(gpu_, operation_, gemm);
    auto known = algorithms_.find(alignments_of(gemm));
    if (known == algorithms_.end()) known = algorithms_.emplace(alignments_of(gemm), candidates(gemm, 1).front()).first;
    gpu_.check(multiply(gemm, known->second, stream), "cublasLtMatmul");
  }

  cublasStatus_t multiply(const Gemm& gemm, const Algorithm& algorithm, CudaStream& stream) const {
    const auto with_scales = [&](auto alpha, auto beta) {
      return cublasLtMatmul(library_, operation_.get(), &alpha, gemm.a.data, a_.get(), gemm.b.data, b_.get(), &beta,
                            gemm.c.data, c_.get(), gemm.c.data, c_.get(), &algorithm,
                            stream.workspace(CudaStream::kWorkspaceBytes), CudaStream::kWorkspaceBytes, stream.get());
    };
    if (gemm.a.type == DataType::kFp64) return with_scales(gemm.alpha, gemm.beta);
    return with_scales(static_cast<float>(gemm.alpha), static_cast<float>(gemm.beta));
  }

  /// Infinite for a candidate that the library then declines to run.
  double seconds_per_run(const Algorithm& algorithm, int runs, CudaStream& stream) const {
    CudaEvent start(gpu_);
    CudaEvent end(gpu_);
    stream.record(start);
    for (int run = 0; run < runs; ++run) {
      const cublasStatus_t status = multiply(restated_, algorithm, stream);
      if (status == CUBLAS_STATUS_NOT_SUPPORTED) return std::numeric_limits<double>::infinity();
      gpu_.check(status, "cublasLtMatmul");
    }
    stream.record(end);
    return end.seconds_since(start) / runs;
  }

  std::size_t fastest_of(const std::vector<Algorithm>& choices, CudaStream& stream) const {
    // A kernel's first run also loads it, so these only size the rounds.
    double quickest_s = std::numeric_limits<double>::infinity();
    for (const Algorithm& choice : choices) quickest_s = std::min(quickest_s, seconds_per_run(choice, 1, stream));
    const auto runs = static_cast<int>(std::clamp(kTimingRoundS / quickest_s, 1.0, kMaxRunsPerRound));

    std::vector<double> best_s(choices.size(), std::numeric_limits<double>::infinity());
    for (int round = 0; round < kTimingRounds; ++round) {
      for (std::size_t index = 0; index < choices.size(); ++index) {
        best_s[index] = std::min(best_s[index], seconds_per_run(choices[index], runs, stream));
      }
    }
    return static_cast<std::size_t>(std::min_element(best_s.begin(), best_s.end()) - best_s.begin());
  }

  const Gpu& gpu_;
  cublasLtHandle_t library_;
  Gemm planned_;
  Gemm restated_;
  Operation operation_;
  Layout a_;
  Layout b_;
  Layout c_;
  std::map<Alignments, Algorithm> algorithms_;
  std::string description_;
};

}  // namespace

std::unique_ptr<GemmPlan> plan_gemm(cublasLtHandle_t library, const Gemm& gemm, Tuning tuning, CudaStream& stream) {
  return std::make_unique<CudaGemmPlan>(library, gemm, tuning, stream);
}

}  // namespace shakedown::device::cuda
