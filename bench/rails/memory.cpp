#include "bench/rails/memory.hpp"

#include <dlfcn.h>
#include <linux/mempolicy.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <climits>

#include "core/error.hpp"
#include "core/files.hpp"

namespace shakedown::bench::rails {
namespace {

/// A GPU's page, and the largest of a host's.
constexpr std::size_t kPageBytes = std::size_t{64} << 10;

std::size_t whole_pages(std::size_t bytes) { return (bytes + kPageBytes - 1) / kPageBytes * kPageBytes; }

class HostMemory final : public Memory {
 public:
  HostMemory(std::size_t bytes, int numa_node)
      : bytes_(bytes), data_(mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) {
    if (data_ == MAP_FAILED) throw_errno("cannot allocate memory for a message");
    // A container may forbid this, and the memory is then where the rank is.
    constexpr int kMaskBits = sizeof(unsigned long) * CHAR_BIT;
    if (numa_node < 0 || numa_node >= kMaskBits) return;
    const unsigned long mask = 1UL << numa_node;
    syscall(SYS_mbind, data_, bytes, MPOL_PREFERRED, &mask, kMaskBits + 1UL, 0);
  }
  ~HostMemory() override { munmap(data_, bytes_); }

  [[nodiscard]] mpi::verbs::Region region() const override { return {data_, bytes_}; }
  void write(std::vector<std::uint8_t> bytes) override { std::ranges::copy(bytes, start()); }
  std::vector<std::uint8_t> read(std::size_t count) override { return {start(), start() + count}; }

 private:
  [[nodiscard]] std::uint8_t* start() const { return static_cast<std::uint8_t*>(data_); }

  std::size_t bytes_;
  void* data_;
};

// The driver's call, from the library that the CUDA back end has loaded. It needs the GPU's context on this thread.
FileDescriptor export_dma_buf(const device::Span& pages) {
  constexpr const char* kName = "cuMemGetHandleForAddressRange";
  constexpr int kHandleTypeDmaBufFd = 1;
  using Call = int(void* handle, unsigned long long address, std::size_t size, int type, unsigned long long flags);
  void* driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  auto* call = reinterpret_cast<Call*>(dlsym(driver != nullptr ? driver : RTLD_DEFAULT, kName));
  int descriptor = -1;
  const bool exported = call != nullptr && call(&descriptor, reinterpret_cast<std::uintptr_t>(pages.data),
                                                pages.bytes(), kHandleTypeDmaBufFd, 0) == 0;
  return FileDescriptor(exported ? descriptor : -1);
}

class GpuMemory final : public Memory {
 public:
  GpuMemory(std::size_t bytes, device::Device& gpu)
      : gpu_(gpu),
        stream_(gpu.make_stream()),
        buffer_(gpu.allocate(device::DataType::kUint8, static_cast<std::int64_t>(bytes + kPageBytes))) {
    const auto address = reinterpret_cast<std::uintptr_t>(buffer_.span().data);
    pages_ = buffer_.span().slice(static_cast<std::int64_t>(whole_pages(address) - address),
                                  static_cast<std::int64_t>(bytes));
    dma_buf_ = export_dma_buf(pages_);
  }

  [[nodiscard]] mpi::verbs::Region region() const override {
    return {pages_.data, pages_.bytes(), true, dma_buf_.get()};
  }

  void write(std::vector<std::uint8_t> bytes) override {
    gpu_.copy(device::host_span(bytes), pages_.slice(0, std::ssize(bytes)), *stream_);
    stream_->synchronize();
  }

  std::vector<std::uint8_t> read(std::size_t count) override {
    std::vector<std::uint8_t> bytes(count);
    gpu_.copy(pages_.slice(0, std::ssize(bytes)), device::host_span(bytes), *stream_);
    stream_->synchronize();
    return bytes;
  }

 private:
  device::Device& gpu_;
  std::unique_ptr<device::Stream> stream_;
  device::Buffer buffer_;
  device::Span pages_;
  FileDescriptor dma_buf_;
};

}  // namespace

std::unique_ptr<Memory> host_memory(std::size_t message_bytes, int numa_node) {
  return std::make_unique<HostMemory>(whole_pages(message_bytes + mpi::verbs::kScratchBytes), numa_node);
}

std::unique_ptr<Memory> gpu_memory(std::size_t message_bytes, device::Device& gpu) {
  return std::make_unique<GpuMemory>(whole_pages(message_bytes + mpi::verbs::kScratchBytes), gpu);
}

}  // namespace shakedown::bench::rails
