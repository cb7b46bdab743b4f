#include "mpi/datatypes.hpp"

#include <algorithm>

#include "device/functors/elements.hpp"

namespace shakedown::mpi {
namespace {

using device::DataType;

template <DataType kType, Reduction kReduction>
void combine(void* from, void* into, int* count, MPI_Datatype* /*type*/) {
  const int end = *count;
  for (int index = 0; index < end; ++index) {
    const auto left = device::load<float>(from, kType, index);
    const auto right = device::load<float>(into, kType, index);
    if constexpr (kReduction == Reduction::kSum) device::store(into, kType, index, left + right);
    if constexpr (kReduction == Reduction::kProduct) device::store(into, kType, index, left * right);
    if constexpr (kReduction == Reduction::kMin) device::store(into, kType, index, std::min(left, right));
    if constexpr (kReduction == Reduction::kMax) device::store(into, kType, index, std::max(left, right));
  }
}

MPI_Op create_operation(MPI_User_function* function) {
  MPI_Op operation = MPI_OP_NULL;
  check(MPI_Op_create(function, /*commute=*/1, &operation), "MPI_Op_create");
  return operation;
}

template <DataType kType>
std::array<MPI_Op, 4> create_operations() {
  return {create_operation(combine<kType, Reduction::kSum>), create_operation(combine<kType, Reduction::kProduct>),
          create_operation(combine<kType, Reduction::kMin>), create_operation(combine<kType, Reduction::kMax>)};
}

}  // namespace

MPI_Datatype datatype_for(DataType type) {
  switch (type) {
    case DataType::kFp64:
      return MPI_DOUBLE;
    case DataType::kFp32:
      return MPI_FLOAT;
    case DataType::kFp16:
    case DataType::kBf16:
      return MPI_UINT16_T;
    case DataType::kInt64:
      return MPI_INT64_T;
    case DataType::kInt32:
      return MPI_INT32_T;
    case DataType::kUint8:
    case DataType::kFp8:
    case DataType::kFp4Pair:
      break;
  }
  return MPI_UINT8_T;
}

Operations::Operations() : fp16_(create_operations<DataType::kFp16>()), bf16_(create_operations<DataType::kBf16>()) {}

Operations::~Operations() {
  if (!is_running()) return;
  for (MPI_Op& operation : fp16_) MPI_Op_free(&operation);
  for (MPI_Op& operation : bf16_) MPI_Op_free(&operation);
}

MPI_Op Operations::get(DataType type, Reduction reduction) const {
  if (is_narrow(type)) throw std::invalid_argument("fp8 and fp4 can be moved, but not reduced");
  if (type == DataType::kFp16) return fp16_.at(static_cast<std::size_t>(reduction));
  if (type == DataType::kBf16) return bf16_.at(static_cast<std::size_t>(reduction));
  return operation_for(reduction);
}

Elements::Elements(DataType type, std::int64_t count, std::int64_t max_count) : type_(datatype_for(type)) {
  if (count <= max_count) {
    count_ = static_cast<int>(count);
    return;
  }
  // Whole blocks of max_count elements, and then the rest.
  MPI_Datatype block = MPI_DATATYPE_NULL;
  check(MPI_Type_contiguous(static_cast<int>(max_count), type_, &block), "MPI_Type_contiguous");
  const std::int64_t rest = count % max_count;
  const std::array lengths{static_cast<int>(count / max_count), static_cast<int>(rest)};
  const std::array<MPI_Aint, 2> offsets{0, (count - rest) * element_bytes(type)};
  const std::array<MPI_Datatype, 2> parts{block, type_};
  const int code = MPI_Type_create_struct(rest == 0 ? 1 : 2, lengths.data(), offsets.data(), parts.data(), &type_);
  MPI_Type_free(&block);
  check(code, "MPI_Type_create_struct");
  check(MPI_Type_commit(&type_), "MPI_Type_commit");
  owns_type_ = true;
}

// A transfer that is under way keeps its type alive.
Elements::~Elements() {
  if (owns_type_) MPI_Type_free(&type_);
}

}  // namespace shakedown::mpi
