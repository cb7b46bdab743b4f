#pragma once

#include <array>
#include <cstdint>

#include "device/views.hpp"
#include "mpi/handle.hpp"

namespace shakedown::mpi {

/// 16-bit floats travel as 16-bit integers, since MPI has no such type.
MPI_Datatype datatype_for(device::DataType type);

/// MPI's reductions, and ours for 16-bit floats.
class Operations {
 public:
  Operations();
  Operations(const Operations&) = delete;
  Operations& operator=(const Operations&) = delete;
  ~Operations();

  [[nodiscard]] MPI_Op get(device::DataType type, Reduction reduction) const;

 private:
  /// By Reduction.
  std::array<MPI_Op, 4> fp16_;
  std::array<MPI_Op, 4> bf16_;
};

/// Any number of elements as a count and a type that MPI accepts: themselves, or one of a type made for them.
class Elements {
 public:
  Elements(device::DataType type, std::int64_t count, std::int64_t max_count);
  Elements(const Elements&) = delete;
  Elements& operator=(const Elements&) = delete;
  ~Elements();

  [[nodiscard]] int count() const { return count_; }
  [[nodiscard]] MPI_Datatype type() const { return type_; }

 private:
  int count_ = 1;
  MPI_Datatype type_;
  bool owns_type_ = false;
};

}  // namespace shakedown::mpi
