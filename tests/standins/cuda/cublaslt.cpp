// The stand-in for cuBLASLt.

#include <cublasLt.h>

#include <array>
#include <cstring>

#include "tests/standins/cuda/block_scales.hpp"
#include "tests/standins/cuda/products.hpp"

struct cublasLtContext {};

namespace shakedown::standin {
namespace {

struct Layout {
  cudaDataType_t type;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t leading;
};

struct Operation {
  cublasComputeType_t compute;
  std::int32_t on_a = CUBLAS_OP_N;
  std::int32_t on_b = CUBLAS_OP_N;
  /// Of A and B.
  std::array<void*, 2> scales{};
  std::array<std::int32_t, 2> scale_modes{};
};

/// cublasLtMatmulMatrixScale_t, which headers before 12.8 lack.
enum ScaleMode : std::int32_t { kScalar = 0, kVec16Ue4m3 = 1, kVec32Ue8m0 = 2 };

struct Preference {
  std::uint64_t workspace_bytes = 0;
  /// Of A, B, C and D.
  std::array<std::uint32_t, 4> alignments{256, 256, 256, 256};
  std::uint32_t reduction_schemes = CUBLASLT_REDUCTION_SCHEME_MASK;
};

struct Algorithm {
  double relative_time;
  std::uint64_t workspace_bytes;
  /// It needs all the alignment that it was promised.
  std::array<std::uint32_t, 4> alignments;
};

/// The first choice is not the fastest, and the fastest needs a workspace.
constexpr std::array kAlgorithms{Algorithm{1.25, 0, {}}, Algorithm{1, 1 << 20, {}}, Algorithm{1.5, 0, {}}};

/// The library's descriptors are opaque arrays, which hold our structs.
template <class Contents, class Opaque>
Contents contents_of(const Opaque* opaque) {
  static_assert(sizeof(Contents) <= sizeof opaque->data);
  require(opaque != nullptr, "a descriptor is null");
  Contents contents{};
  std::memcpy(static_cast<void*>(&contents), opaque->data, sizeof contents);
  return contents;
}

template <class Contents, class Opaque>
void put(Opaque* opaque, const Contents& contents) {
  std::memcpy(opaque->data, &contents, sizeof contents);
}

template <class Opaque, class Contents>
void create(Opaque** opaque, const Contents& contents) {
  *opaque = new Opaque{};
  put(*opaque, contents);
}

template <class Opaque>
cublasStatus_t destroy(Opaque* opaque) {
  delete opaque;
  return CUBLAS_STATUS_SUCCESS;
}

template <class Value>
void read_attribute(Value& value, const void* buffer, std::size_t bytes) {
  require(buffer != nullptr && bytes == sizeof value, "an attribute has the wrong size");
  std::memcpy(&value, buffer, sizeof value);
}

device::Matrix matrix_of(const void* data, cublasLtMatrixLayout_t opaque, std::int32_t operation = CUBLAS_OP_N) {
  const auto layout = contents_of<Layout>(opaque);
  const device::Matrix stored = operand(data, layout.type, layout.rows, layout.columns, layout.leading);
  return operation == CUBLAS_OP_N ? stored : stored.transposed();
}

void require_offered(bool condition, const char* reason) { require(condition, reason, Refusal::Kind::kUnsupported); }

/// The manual's requirements for FP8 and FP4, and its table of scaling modes.
void require_narrow_rules(const Operation& operation, const std::array<cublasLtMatrixLayout_t, 4>& layouts) {
  const device::DataType type = matrix_of(nullptr, layouts[0]).type;
  const std::int32_t mode = operation.scale_modes[0];
  if (!is_narrow(type)) {
    require(operation.scales == Operation{}.scales && operation.scale_modes == Operation{}.scale_modes,
            "only FP8 and FP4 can have scales");
    return;
  }
  const bool is_fp4 = type == device::DataType::kFp4Pair;
  const int major = machine().capability_major;
  require_offered(major * 10 + machine().capability_minor >= 89, "FP8 and FP4 need compute capability 8.9");
  require_offered(
      mode == operation.scale_modes[1] && (is_fp4 ? mode == kVec16Ue4m3 : mode == kScalar || mode == kVec32Ue8m0),
      "FP4 needs VEC16_UE4M3 scales on both inputs, and FP8 either VEC32_UE8M0 or scalar ones");
  require_offered(mode == kScalar || major >= 10, "block scales need compute capability 10.0");
  require_offered(mode != kScalar || operation.scales == Operation{}.scales, "a scalar scale is not simulated");
  const bool takes_any_format = !is_fp4 && mode == kScalar && (major == 10 || major == 11);
  require_offered(takes_any_format || (operation.on_a == CUBLAS_OP_T && operation.on_b == CUBLAS_OP_N),
                  "A must be transposed, and B not");
  for (cublasLtMatrixLayout_t layout : layouts) {
    const device::Matrix stored = matrix_of(nullptr, layout);
    const std::int64_t size = element_bytes(stored.type);
    require_offered(stored.rows * size % 16 == 0 && stored.column_stride * size % 16 == 0,
                    "with FP8 and FP4, each column must be a multiple of 16 bytes long, and as far from the next");
  }
}

device::Span scales_of(const device::Matrix& lines, void* scales) {
  return {scales, device::DataType::kUint8, static_cast<std::int64_t>(range_of_scales(lines, scales).bytes)};
}

/// The product that the descriptors describe, with no pointers yet but those to its scales.
device::Gemm described(cublasLtHandle_t library, cublasLtMatmulDesc_t opaque,
                       const std::array<cublasLtMatrixLayout_t, 4>& layouts) {
  require(library != nullptr, "the handle is null", Refusal::Kind::kBadHandle);
  const auto operation = contents_of<Operation>(opaque);
  require_narrow_rules(operation, layouts);
  device::Gemm gemm{.a = matrix_of(nullptr, layouts[0], operation.on_a),
                    .b = matrix_of(nullptr, layouts[1], operation.on_b),
                    .c = matrix_of(nullptr, layouts[3]),
                    .tf32 = operation.compute == CUBLAS_COMPUTE_32F_FAST_TF32};
  require_product(gemm, operation.compute);
  require_product({.a = gemm.a, .b = gemm.b, .c = matrix_of(nullptr, layouts[2])}, operation.compute);
  if (operation.scale_modes[0] != kScalar) {
    gemm.a_scales = scales_of(gemm.a, operation.scales[0]);
    gemm.b_scales = scales_of(gemm.b.transposed(), operation.scales[1]);
  }
  return gemm;
}

bool is_aligned(const void* data, std::uint32_t bytes) { return reinterpret_cast<std::uintptr_t>(data) % bytes == 0; }

}  // namespace
}  // namespace shakedown::standin

using namespace shakedown::standin;  // The entry points must be global

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

const char* cublasLtGetStatusName(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_NOT_INITIALIZED) return "CUBLAS_STATUS_NOT_INITIALIZED";
  if (status == CUBLAS_STATUS_INVALID_VALUE) return "CUBLAS_STATUS_INVALID_VALUE";
  return status == CUBLAS_STATUS_NOT_SUPPORTED ? "CUBLAS_STATUS_NOT_SUPPORTED" : "CUBLAS_STATUS_EXECUTION_FAILED";
}

cublasStatus_t cublasLtGetProperty(libraryPropertyType property, int* value) {
  *value = std::array{CUBLAS_VER_MAJOR, CUBLAS_VER_MINOR, CUBLAS_VER_PATCH}.at(property);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t* library) {
  *library = new cublasLtContext;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t library) { return destroy(library); }

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type, uint64_t rows,
                                          uint64_t columns, int64_t leading) {
  create(layout, Layout{type, static_cast<std::int64_t>(rows), static_cast<std::int64_t>(columns), leading});
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) { return destroy(layout); }

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* operation, cublasComputeType_t compute,
                                        cudaDataType_t scale_type) {
  return guarded(blas_status_for, [&] {
    const bool fp64 = compute == CUBLAS_COMPUTE_64F || compute == CUBLAS_COMPUTE_64F_PEDANTIC;
    require(scale_type == (fp64 ? CUDA_R_64F : CUDA_R_32F), "the scale type does not go with the compute type",
            Refusal::Kind::kUnsupported);
    create(operation, Operation{compute});
  });
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t operation) { return destroy(operation); }

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t opaque, cublasLtMatmulDescAttributes_t attribute,
                                              const void* buffer, size_t bytes) {
  return guarded(blas_status_for, [&] {
    auto operation = contents_of<Operation>(opaque);
    switch (attribute) {
      case CUBLASLT_MATMUL_DESC_TRANSA:
        read_attribute(operation.on_a, buffer, bytes);
        break;
      case CUBLASLT_MATMUL_DESC_TRANSB:
        read_attribute(operation.on_b, buffer, bytes);
        break;
      case CUBLASLT_MATMUL_DESC_A_SCALE_POINTER:
      case CUBLASLT_MATMUL_DESC_B_SCALE_POINTER:
        read_attribute(operation.scales.at(attribute == CUBLASLT_MATMUL_DESC_A_SCALE_POINTER ? 0 : 1), buffer, bytes);
        break;
#if CUBLAS_VER_MAJOR * 100 + CUBLAS_VER_MINOR >= 1208
      case CUBLASLT_MATMUL_DESC_A_SCALE_MODE:
      case CUBLASLT_MATMUL_DESC_B_SCALE_MODE:
        read_attribute(operation.scale_modes.at(attribute == CUBLASLT_MATMUL_DESC_A_SCALE_MODE ? 0 : 1), buffer, bytes);
        break;
#endif
      default:
        require_offered(false, "this attribute is not simulated");
    }
    put(opaque, operation);
  });
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
  create(preference, Preference{});
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) { return destroy(preference); }

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t opaque,
                                                    cublasLtMatmulPreferenceAttributes_t attribute, const void* buffer,
                                                    size_t bytes) {
  return guarded(blas_status_for, [&] {
    auto preference = contents_of<Preference>(opaque);
    if (attribute == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES) {
      read_attribute(preference.workspace_bytes, buffer, bytes);
    } else if (attribute == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK) {
      read_attribute(preference.reduction_schemes, buffer, bytes);
    } else {
      const auto matrix = static_cast<std::size_t>(attribute - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES);
      require(matrix < preference.alignments.size(), "this attribute is not simulated", Refusal::Kind::kUnsupported);
      read_attribute(preference.alignments.at(matrix), buffer, bytes);
      require(preference.alignments.at(matrix) > 0, "an alignment is 0");
    }
    put(opaque, preference);
  });
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t library, cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t opaque, int wanted,
                                              cublasLtMatmulHeuristicResult_t* results, int* found) {
  return guarded(blas_status_for, [&] {
    require(wanted > 0, "no algorithm was asked for");
    described(library, operation, {a, b, c, d});
    const auto preference = contents_of<Preference>(opaque);
    *found = 0;
    for (Algorithm algorithm : kAlgorithms) {
      if (*found == wanted || algorithm.workspace_bytes > preference.workspace_bytes) continue;
      algorithm.alignments = preference.alignments;
      cublasLtMatmulHeuristicResult_t& result = results[(*found)++];
      result = {.workspaceSize = algorithm.workspace_bytes, .state = CUBLAS_STATUS_SUCCESS};
      put(&result.algo, algorithm);
    }
  });
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t library, cublasLtMatmulDesc_t operation, const void* alpha,
                              const void* a, cublasLtMatrixLayout_t a_layout, const void* b,
                              cublasLtMatrixLayout_t b_layout, const void* beta, const void* c,
                              cublasLtMatrixLayout_t c_layout, void* d, cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* opaque, void* workspace, size_t workspace_bytes,
                              cudaStream_t stream) {
  return guarded(blas_status_for, [&] {
    shakedown::device::Gemm gemm = described(library, operation, {a_layout, b_layout, c_layout, d_layout});
    gemm.a.data = const_cast<void*>(a);
    gemm.b.data = const_cast<void*>(b);
    gemm.c.data = d;
    gemm.alpha = scale_at(alpha, 0, contents_of<Operation>(operation).compute);
    gemm.beta = scale_at(beta, 0, contents_of<Operation>(operation).compute);
    require(c == d && c_layout == d_layout, "a C apart from D is not simulated", Refusal::Kind::kUnsupported);

    const auto algorithm = contents_of<Algorithm>(opaque);
    require(algorithm.relative_time > 0, "the algorithm did not come from the heuristic");
    require(is_aligned(workspace, 256) && workspace_bytes >= algorithm.workspace_bytes,
            "the workspace is too small, or not aligned to 256 bytes");
    require_reachable({workspace, workspace_bytes}, scheduler().current_device);
    require(is_aligned(a, algorithm.alignments[0]) && is_aligned(b, algorithm.alignments[1]) &&
                is_aligned(c, algorithm.alignments[2]) && is_aligned(d, algorithm.alignments[3]),
            "a matrix is less aligned than the algorithm needs", Refusal::Kind::kUnsupported);
    require_offered(!is_narrow(gemm.a.type) || (is_aligned(a, 16) && is_aligned(b, 16) && is_aligned(d, 16)),
                    "with FP8 and FP4, each matrix must be aligned to 16 bytes");

    hang_if_faulty(stream);
    scheduler().enqueue_kernel(
        stream,
        {range_of(gemm.a), range_of(gemm.b), range_of(gemm.c), range_of(gemm.a_scales), range_of(gemm.b_scales)},
        seconds_for(gemm) * algorithm.relative_time * next_stall(),
        [gemm, device = scheduler().current_device] { compute_product(gemm, device); });
  });
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
