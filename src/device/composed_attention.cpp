#include "device/composed_attention.hpp"

#include <cmath>
#include <stdexcept>

#include "device/operands.hpp"

namespace shakedown::device {
namespace {

void require(bool condition, const char* need) {
  if (!condition) throw std::invalid_argument(std::string("attention needs ") + need);
}

void require_valid(const Attention& attention) {
  const auto& [query, key, value, output, heads, kv_heads, causal] = attention;
  require(kv_heads > 0 && heads > 0 && heads % kv_heads == 0, "heads to be a multiple of kv_heads");
  require(query.columns % heads == 0 && value.columns % kv_heads == 0, "rows that hold whole heads");
  require(key.columns == query.columns / heads * kv_heads, "query and key heads of one size");
  require(output.columns == value.columns / kv_heads * heads, "output and value heads of one size");
  require(key.rows == value.rows && output.rows == query.rows, "a value for each key and an output for each query");
  require(!causal || query.rows <= key.rows, "no more queries than keys when it is causal");
  require(key.type == query.type && value.type == query.type && output.type == query.type, "operands of one type");
  require(query.type == DataType::kFp32 || query.type == DataType::kFp16 || query.type == DataType::kBf16,
          "fp32, fp16 or bf16");
}

Matrix head_of(const Matrix& matrix, int head, int heads) {
  const std::int64_t size = matrix.columns / heads;
  return matrix.block(0, head * size, matrix.rows, size);
}

class ComposedAttention final : public AttentionPlan {
 public:
  ComposedAttention(Device& device, const Attention& attention, Order score_order, Stream& stream)
      : device_(device),
        planned_(attention),
        score_memory_(device.allocate(DataType::kFp32, attention.query.rows * attention.key.rows)),
        weight_memory_(device.allocate(attention.query.type, score_memory_.span().count)),
        scores_(score_memory_.span().matrix(attention.query.rows, attention.key.rows, score_order)),
        weights_(weight_memory_.span().matrix(attention.query.rows, attention.key.rows, score_order)),
        scoring_plan_(device.plan_gemm(scoring(attention, 0), Tuning::kFirstChoice, stream)),
        mixing_plan_(device.plan_gemm(mixing(attention, 0), Tuning::kFirstChoice, stream)) {}

  void run(const Attention& attention, Stream& stream) override {
    require_same_layout(planned_.query, attention.query);
    require_same_layout(planned_.key, attention.key);
    require_valid(attention);
    for (int head = 0; head < attention.heads; ++head) {
      scoring_plan_->run(scoring(attention, head), stream);
      device_.launch(SoftmaxRows{.scores = scores_, .weights = weights_, .causal = attention.causal}, stream);
      mixing_plan_->run(mixing(attention, head), stream);
    }
  }

  [[nodiscard]] std::string description() const override { return "not fused: two GEMMs and a softmax for each head"; }

 private:
  static Matrix shared_head_of(const Matrix& matrix, const Attention& attention, int head) {
    return head_of(matrix, head / (attention.heads / attention.kv_heads), attention.kv_heads);
  }

  [[nodiscard]] Gemm scoring(const Attention& attention, int head) const {
    const Matrix query = head_of(attention.query, head, attention.heads);
    return {.a = query,
            .b = shared_head_of(attention.key, attention, head).transposed(),
            .c = scores_,
            .alpha = 1 / std::sqrt(static_cast<double>(query.columns))};
  }

  [[nodiscard]] Gemm mixing(const Attention& attention, int head) const {
    return {.a = weights_,
            .b = shared_head_of(attention.value, attention, head),
            .c = head_of(attention.output, head, attention.heads)};
  }

  Device& device_;
  Attention planned_;
  Buffer score_memory_;
  Buffer weight_memory_;
  Matrix scores_;
  Matrix weights_;
  std::unique_ptr<GemmPlan> scoring_plan_;
  std::unique_ptr<GemmPlan> mixing_plan_;
};

}  // namespace

std::unique_ptr<AttentionPlan> compose_attention(Device& device, const Attention& attention, Order score_order,
                                                 Stream& stream) {
  require_valid(attention);
  return std::make_unique<ComposedAttention>(device, attention, score_order, stream);
}

}  // namespace shakedown::device
