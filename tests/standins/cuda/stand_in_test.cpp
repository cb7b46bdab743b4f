// The stand-ins refuse what they claim to, and their faults do what they say.

#include <gmock/gmock.h>
#include <sys/resource.h>

#include <csignal>
#include <cstdlib>

#if __has_include(<cuda_fp4.h>)
#include <cuda_fp4.h>
#include <cuda_fp8.h>
#endif

#include "core/process.hpp"
#include "core/time.hpp"
#include "device/cuda/blas.hpp"
#include "device/cuda/entry.hpp"
#include "device/inspect.hpp"
#include "mpi/nccl/entry.hpp"
#include "tests/support/support.hpp"

namespace shakedown::device {
namespace {

using test::error_from;
using testing::AllOf;
using testing::HasSubstr;

/// One GPU with two matrices of 64 x 64: ones, and room for their square.
struct Rig {
  explicit Rig(int index = 0) : device(backend->open(index)) { device->launch(FillConstant{ones.span(), 1}, *stream); }

  [[nodiscard]] cudaStream_t native() const { return cuda::activate(*stream).get(); }

  [[nodiscard]] Gemm gemm() const {
    const Matrix input = ones.span().matrix(64, 64, Order::kColumnMajor);
    return {input, input, result.span().matrix(64, 64, Order::kColumnMajor)};
  }

  /// Returns the time that it took.
  double multiply(const Gemm& operands) const {
    const auto start = device->make_event();
    const auto end = device->make_event();
    stream->record(*start);
    device->plan_gemm(operands, Tuning::kFirstChoice, *stream)->run(*stream);
    stream->record(*end);
    return end->seconds_since(*start);
  }

  [[nodiscard]] std::unique_ptr<mpi::Communicator> connect_alone() const {
    std::string id;
    shakedown_make_nccl_id(*device, id);
    return std::unique_ptr<mpi::Communicator>(shakedown_new_nccl_communicator(*device, id, 0, 1));
  }

  [[nodiscard]] std::int64_t results_other_than(double expected) const {
    const std::vector<double> values = download(*device, result.span(), *stream);
    return std::ssize(values) - std::count(values.begin(), values.end(), expected);
  }

  std::unique_ptr<Backend> backend{shakedown_new_cuda_backend()};
  std::unique_ptr<Device> device;
  std::unique_ptr<Stream> stream = device->make_stream();
  Buffer ones = device->allocate(DataType::kFp32, 4096);
  Buffer result = device->allocate(DataType::kFp32, 4096);
};

/// The stand-ins read the environment once, so each setting needs a process of its own.
void expect_with(const Environment& settings, const std::function<void()>& checks,
                 const std::function<bool(int)>& ending = testing::ExitedWithCode(0)) {
  const auto run = [&] {
    const rlimit no_core_dump{};
    setrlimit(RLIMIT_CORE, &no_core_dump);
    for (const auto& entry : settings) setenv(entry.first.c_str(), entry.second.c_str(), 1);
    checks();
    std::_Exit(testing::Test::HasFailure() ? 1 : 0);
  };
  testing::GTEST_FLAG(death_test_style) = "threadsafe";
  EXPECT_EXIT(run(), ending, "");
}

Environment faults(const char* list) { return {{"SLURMD_NODENAME", "n2"}, {"SHAKEDOWN_SIMULATED_FAULTS", list}}; }

TEST(Refusals, TheHostCannotReadDeviceMemory) {
  const auto read = [] {
    const Rig rig;
    rig.stream->synchronize();
    EXPECT_EQ(*static_cast<volatile float*>(rig.ones.span().data), 1);
  };
  expect_with({}, read, testing::KilledBySignal(SIGSEGV));
}

TEST(Refusals, OperandsMustBeWholeAndOnTheRightDevice) {
  const Rig rig;
  const Rig other(1);
  std::vector<float> host(4096);
  const auto fill = [&](Span span) { return error_from([&] { rig.device->launch(FillConstant{span}, *rig.stream); }); };
  EXPECT_THAT(fill(host_span(host)), HasSubstr("gpu 0000:18:00: cudaLaunchKernel failed: cudaErrorIllegalAddress"));
  EXPECT_THAT(fill(other.ones.span()), HasSubstr("cudaErrorIllegalAddress"));
  EXPECT_THAT(fill(rig.ones.span().as(DataType::kUint8).slice(1, 8).as(DataType::kFp32)),
              HasSubstr("cudaErrorIllegalAddress"));
  EXPECT_THAT(fill({rig.ones.span().data, DataType::kFp32, 4097}), HasSubstr("cudaErrorInvalidValue"));

  Gemm gemm = rig.gemm();
  gemm.b.data = host.data();
  EXPECT_THAT(error_from([&] { rig.multiply(gemm); }), HasSubstr("cublasLtMatmul failed"));
  EXPECT_THAT(error_from([&] { rig.device->factor_lu(gemm.b, *rig.stream); }), HasSubstr("getrf failed"));
  EXPECT_THAT(error_from([&] { rig.connect_alone()->broadcast(host_span(host), rig.result.span(), 0, *rig.stream); }),
              HasSubstr("ncclBroadcast failed: invalid argument: simulated: a host pointer"));
  EXPECT_EQ(cudaMemcpyAsync(host.data(), rig.ones.span().data, 4, cudaMemcpyHostToDevice, rig.native()),
            cudaErrorInvalidValue);
  EXPECT_EQ(cudaFree(host.data()), cudaErrorInvalidValue);
  EXPECT_THAT(error_from([&] { rig.stream->record(*other.device->make_event()); }), HasSubstr("InvalidResourceHandle"));
}

TEST(Refusals, CublasLtChecksSizesTypesAndAlignments) {
  const Rig rig;
  cublasLtHandle_t library = nullptr;
  cublasLtMatmulDesc_t operation = nullptr;
  cublasLtMatmulPreference_t preference = nullptr;
  cublasLtCreate(&library);
  cublasLtMatmulPreferenceCreate(&preference);
  EXPECT_EQ(cublasLtMatmulDescCreate(&operation, CUBLAS_COMPUTE_64F, CUDA_R_32F), CUBLAS_STATUS_NOT_SUPPORTED);
  ASSERT_EQ(cublasLtMatmulDescCreate(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F), CUBLAS_STATUS_SUCCESS);
  const std::int64_t wide = 0;
  EXPECT_EQ(cublasLtMatmulDescSetAttribute(operation, CUBLASLT_MATMUL_DESC_TRANSA, &wide, 8),
            CUBLAS_STATUS_INVALID_VALUE);
  EXPECT_EQ(cublasLtMatmulPreferenceSetAttribute(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &wide, 4),
            CUBLAS_STATUS_INVALID_VALUE);

  using Layout = cuda::Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;
  const auto layout = [](cudaDataType_t type, std::int64_t leading) {
    cublasLtMatrixLayout_t made = nullptr;
    cublasLtMatrixLayoutCreate(&made, type, 8, 8, leading);
    return Layout(made);
  };
  const Layout good = layout(CUDA_R_32F, 8);
  cublasLtMatmulHeuristicResult_t choice{};
  int found = 0;
  const auto choose = [&](const Layout& output) {
    return cublasLtMatmulAlgoGetHeuristic(library, operation, good.get(), good.get(), output.get(), output.get(),
                                          preference, 1, &choice, &found);
  };
  EXPECT_EQ(choose(layout(CUDA_R_16BF, 8)), CUBLAS_STATUS_NOT_SUPPORTED);
  EXPECT_EQ(choose(layout(CUDA_R_32F, 7)), CUBLAS_STATUS_INVALID_VALUE);
  ASSERT_EQ(choose(good), CUBLAS_STATUS_SUCCESS);

  auto* input = static_cast<float*>(rig.ones.span().data);
  void* output = rig.result.span().data;
  const float one = 1;
  const auto multiply = [&](const float* alpha, const float* a, float* workspace) {
    return cublasLtMatmul(library, operation, alpha, a, good.get(), input, good.get(), &one, output, good.get(), output,
                          good.get(), &choice.algo, workspace, 16, rig.native());
  };
  EXPECT_EQ(multiply(&one, input, input + 64), CUBLAS_STATUS_SUCCESS);
  EXPECT_EQ(multiply(&one, input + 1, input + 64), CUBLAS_STATUS_NOT_SUPPORTED);
  EXPECT_EQ(multiply(&one, input, input + 68), CUBLAS_STATUS_INVALID_VALUE);
  EXPECT_EQ(multiply(input, input, input + 64), CUBLAS_STATUS_INVALID_VALUE);
  cublasLtMatmulPreferenceDestroy(preference);
  cublasLtMatmulDescDestroy(operation);
  cublasLtDestroy(library);
}

TEST(Refusals, ASendMustMatchItsReceive) {
  const Rig rig;
  const auto communicator = rig.connect_alone();
  const mpi::Transfer send{rig.ones.span(), 0};
  const mpi::Transfer receive{rig.result.span().slice(0, 5), 0};
  communicator->exchange({&send, 1}, {&receive, 1}, *rig.stream);
  EXPECT_THAT(error_from([&] { communicator->wait(*rig.stream); }), HasSubstr("differ in type or count"));
}

/// Of 40 copies that should have waited for another stream's fill, how many ran too early.
int early_copies() {
  const Rig rig;
  const auto filler = rig.device->make_stream();
  int early = 0;
  for (int turn = 2; turn < 42; ++turn) {
    rig.device->launch(FillConstant{rig.ones.span(), static_cast<double>(turn)}, *filler);
    rig.device->copy(rig.ones.span(), rig.result.span(), *rig.stream);
    early += rig.results_other_than(turn) > 0 ? 1 : 0;
  }
  return early;
}

TEST(Order, AMissingWaitFails) { EXPECT_EQ(early_copies(), 40); }

TEST(Order, ASeedMixesTheStreams) {
  expect_with({{"SHAKEDOWN_SIMULATED_SEED", "1"}},
              [] { EXPECT_THAT(early_copies(), AllOf(testing::Gt(5), testing::Lt(35))); });
}

TEST(Order, NothingRunsUntilTheHostWaits) {
  const Rig rig;
  std::vector<float> host(4096);
  rig.device->copy(rig.ones.span(), host_span(host), *rig.stream);
  EXPECT_EQ(host[0], 0);
  rig.stream->synchronize();
  EXPECT_EQ(host[0], 1);
}

TEST(Time, TuningFindsTheFastestAlgorithmAndTheHostKeepsUp) {
  const Rig rig;
  EXPECT_THAT(rig.device->plan_gemm(rig.gemm(), Tuning::kByTiming, *rig.stream)->description(),
              HasSubstr("heuristic 2 of 3"));
  const double start_s = monotonic_time_s();
  const double simulated_s = rig.multiply(rig.gemm());
  EXPECT_GE(monotonic_time_s() - start_s, simulated_s);
}

TEST(Machine, FollowsTheNodeAndTheVisibleDevices) {
  expect_with({{"SLURMD_NODENAME", "a"}, {"CUDA_VISIBLE_DEVICES", "7,GPU-e40c292c-0000-4000-8000-000000000002,9,1"}},
              [] {
                const Rig rig;
                EXPECT_EQ(rig.backend->device_count(), 2);
                EXPECT_EQ(rig.device->info().uuid, "GPU-e40c292c-0000-4000-8000-000000000007");
                EXPECT_EQ(Rig(1).device->info().pci, "0000:3a:00");
              });
}

TEST(Machine, MayHaveNoGpus) {
  expect_with({{"SHAKEDOWN_SIMULATED_GPUS", "0"}},
              [] { EXPECT_THAT(error_from([] { Rig(); }), HasSubstr("check that the job asked for GPUs")); });
}

TEST(Machine, AnOldGpuLacksBf16) {
  expect_with({{"SHAKEDOWN_SIMULATED_CAPABILITY", "7"}}, [] {
    EXPECT_EQ(Rig().device->gemm_support({DataType::kBf16, DataType::kBf16}).reason,
              "bf16 needs compute capability 8.0, and Simulated GPU has 7.0");
  });
}

TEST(Machine, NarrowTypesFollowTheCapability) {
  for (const auto& entry : std::map<std::string, int>{{"8", 0}, {"8.9", 1}, {"9", 1}, {"10.3", 3}}) {
    expect_with({{"SHAKEDOWN_SIMULATED_CAPABILITY", entry.first}}, [&] {
      const Rig rig;
      int place = 0;
      for (const GemmTypes& types : {GemmTypes{DataType::kFp8, DataType::kBf16},
                                     {DataType::kFp8, DataType::kBf16, false, true},
                                     {DataType::kFp4Pair, DataType::kBf16, false, true}}) {
        const bool is_offered =
            place++ < (SHAKEDOWN_CUBLAS_HAS_BLOCK_SCALES ? entry.second : std::min(entry.second, 1));
        EXPECT_EQ(rig.device->gemm_support(types).level == Support::Level::kNative, is_offered) << place;
      }
    });
  }
}

#if __has_include(<cuda_fp4.h>)

/// A product of 32 x 32 x K that cuBLASLt would take, until a member is changed.
struct NarrowCall {
  cudaDataType_t input = CUDA_R_8F_E4M3;
  std::int32_t on_a = CUBLAS_OP_T;
  std::int32_t mode = CUBLASLT_MATMUL_MATRIX_SCALE_SCALAR_32F;
  void* scales = nullptr;
  std::uint64_t k = 32;

  [[nodiscard]] cublasStatus_t status() const {
    cublasLtHandle_t library = nullptr;
    cublasLtMatmulDesc_t operation = nullptr;
    cublasLtMatmulPreference_t preference = nullptr;
    cublasLtMatrixLayout_t in = nullptr;
    cublasLtMatrixLayout_t out = nullptr;
    cublasLtCreate(&library);
    cublasLtMatmulPreferenceCreate(&preference);
    cublasLtMatmulDescCreate(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F);
    cublasLtMatrixLayoutCreate(&in, input, k, 32, 32);
    cublasLtMatrixLayoutCreate(&out, CUDA_R_16BF, 32, 32, 32);
    cublasLtMatmulDescSetAttribute(operation, CUBLASLT_MATMUL_DESC_TRANSA, &on_a, sizeof on_a);
    cublasLtMatmulDescSetAttribute(operation, CUBLASLT_MATMUL_DESC_A_SCALE_MODE, &mode, sizeof mode);
    cublasLtMatmulDescSetAttribute(operation, CUBLASLT_MATMUL_DESC_B_SCALE_MODE, &mode, sizeof mode);
    cublasLtMatmulDescSetAttribute(operation, CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, &scales, sizeof scales);
    cublasLtMatmulDescSetAttribute(operation, CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, &scales, sizeof scales);
    cublasLtMatmulHeuristicResult_t choice{};
    int found = 0;
    const cublasStatus_t outcome =
        cublasLtMatmulAlgoGetHeuristic(library, operation, in, in, out, out, preference, 1, &choice, &found);
    cublasLtMatrixLayoutDestroy(in);
    cublasLtMatrixLayoutDestroy(out);
    cublasLtMatmulDescDestroy(operation);
    cublasLtMatmulPreferenceDestroy(preference);
    cublasLtDestroy(library);
    return outcome;
  }
};

TEST(Refusals, NarrowTypesKeepToTheManual) {
  constexpr std::int32_t kMx = CUBLASLT_MATMUL_MATRIX_SCALE_VEC32_UE8M0;
  constexpr cublasStatus_t kNo = CUBLAS_STATUS_NOT_SUPPORTED;
  alignas(16) std::array<char, 32> memory{};
  void* scales = memory.data();
  EXPECT_EQ(NarrowCall{}.status(), CUBLAS_STATUS_SUCCESS);
  EXPECT_EQ(NarrowCall{.on_a = CUBLAS_OP_N}.status(), kNo);
  EXPECT_EQ(NarrowCall{.k = 24}.status(), kNo);
  EXPECT_EQ((NarrowCall{.mode = kMx, .scales = scales}.status()), kNo);
  EXPECT_EQ((NarrowCall{.input = CUDA_R_16BF, .scales = scales}.status()), CUBLAS_STATUS_INVALID_VALUE);
}

TEST(Refusals, BlockScalesKeepToTheManual) {
  expect_with({{"SHAKEDOWN_SIMULATED_CAPABILITY", "10"}}, [] {
    constexpr std::int32_t kMx = CUBLASLT_MATMUL_MATRIX_SCALE_VEC32_UE8M0;
    constexpr std::int32_t kNv = CUBLASLT_MATMUL_MATRIX_SCALE_VEC16_UE4M3;
    alignas(16) std::array<char, 32> memory{};
    const std::vector<std::pair<NarrowCall, cublasStatus_t>> calls{
        {{.mode = kMx, .scales = memory.data()}, CUBLAS_STATUS_SUCCESS},
        {{.input = CUDA_R_4F_E2M1, .mode = kNv, .scales = memory.data()}, CUBLAS_STATUS_SUCCESS},
        {{.mode = kMx}, CUBLAS_STATUS_INVALID_VALUE},
        {{.mode = kMx, .scales = &memory[8]}, CUBLAS_STATUS_INVALID_VALUE},
        {{.mode = kNv, .scales = memory.data()}, CUBLAS_STATUS_NOT_SUPPORTED},
        {{.input = CUDA_R_4F_E2M1}, CUBLAS_STATUS_NOT_SUPPORTED},
        {{.input = CUDA_R_4F_E2M1, .mode = kNv, .scales = memory.data(), .k = 16}, CUBLAS_STATUS_NOT_SUPPORTED}};
    for (const auto& call : calls) EXPECT_EQ(call.first.status(), call.second) << &call - calls.data();
  });
}

// Every BF16 value, and so every tie, with the floats on both sides of it.
TEST(Elements, NarrowTypesRoundAsCudasOwnDo) {
  for (std::uint32_t high = 0; high <= 0xffff; ++high) {
    for (const std::uint32_t low : {0U, 1U, 0xffffU}) {
      const auto value = same_bits<float>(high << 16U | low);
      if (std::isnan(value)) continue;
      ASSERT_EQ(float_to_fp8(value), __nv_cvt_float_to_fp8(value, __NV_SATFINITE, __NV_E4M3)) << value;
      ASSERT_EQ(float_to_fp4(value), __nv_cvt_float_to_fp4(value, __NV_E2M1, cudaRoundNearest)) << value;
      if (value < 0x1p-126F || value > 0x1p127F) continue;
      ASSERT_EQ(encode_scale(DataType::kFp8, value), __nv_cvt_float_to_e8m0(value, __NV_SATFINITE, cudaRoundPosInf));
    }
  }
  for (std::uint8_t bits = 0; bits < 0x7f; ++bits) {
    EXPECT_EQ(fp8_to_float(bits | 0x80), -fp16_to_float(__nv_cvt_fp8_to_halfraw(bits, __NV_E4M3).x));
    EXPECT_EQ(fp4_to_float(bits), fp16_to_float(__nv_cvt_fp4_to_halfraw(bits & 15, __NV_E2M1).x));
  }
  EXPECT_TRUE(std::isnan(fp8_to_float(float_to_fp8(NAN))));
}

#endif

TEST(Faults, ReachOnlyTheirGpu) {
  expect_with(faults("n1:0:nan n2:1:slow=4 *:2:flip n2:3:nan n2:4:no-open n2:5:link-down"), [] {
    const Rig healthy;
    const double healthy_s = healthy.multiply(healthy.gemm());
    EXPECT_EQ(healthy.results_other_than(64), 0);
    const Rig slow(1);
    EXPECT_NEAR(slow.multiply(slow.gemm()) / healthy_s, 4, 1e-3);
    for (const int index : {2, 3}) {
      const Rig wrong(index);
      wrong.multiply(wrong.gemm());
      EXPECT_EQ(wrong.results_other_than(64), 1);
      EXPECT_EQ(count_non_finite(*wrong.device, wrong.result.span(), *wrong.stream), index - 2);
      wrong.connect_alone()->all_gather(wrong.ones.span(), wrong.result.span(), *wrong.stream);
      EXPECT_EQ(wrong.results_other_than(1), 1);
    }
    EXPECT_THAT(error_from([] { Rig(4); }), HasSubstr("gpu 0000:9a:00: cudaSetDevice failed"));
    const Rig cut_off(5);
    const auto communicator = cut_off.connect_alone();
    communicator->all_gather(cut_off.ones.span(), cut_off.result.span(), *cut_off.stream);
    EXPECT_THAT(error_from([&] { communicator->wait(*cut_off.stream); }), HasSubstr("a link is down"));
  });
}

TEST(Faults, AHungGpuNeverFinishes) {
  expect_with(faults("n2:*:hang"), [] {
    const Rig rig;
    rig.device->plan_gemm(rig.gemm(), Tuning::kFirstChoice, *rig.stream)->run(*rig.stream);
    for (int look = 0; look < 20; ++look) EXPECT_EQ(cudaStreamQuery(rig.native()), cudaErrorNotReady);
    // Freeing the rig's memory would wait for ever.
    std::_Exit(testing::Test::HasFailure() ? 1 : 0);
  });
}

TEST(Faults, AMisspeltOneIsAnError) {
  expect_with(faults("n1:0:slwo=3"),
              [] { EXPECT_THAT(error_from([] { Rig(); }), HasSubstr("'n1:0:slwo=3' is not NODE:GPU:")); });
}

}  // namespace
}  // namespace shakedown::device
