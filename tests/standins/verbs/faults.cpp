// Preloaded over the real libibverbs. It logs the calls that make and destroy things to $VERBS_LOG, lets Soft-RoCE
// register a stand-in GPU's memory, and plants $VERBS_FAULT:
//   hang        making a completion queue never returns
//   corrupt     a byte of registered memory changes after each transfer
//   no-dma-buf  the GPU's driver exports none, so that peermem must serve
#include <dlfcn.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdint>
#include <cstdlib>
#include <string>

namespace {

std::atomic<unsigned char*> host_memory = nullptr;

bool has_fault(const std::string& name) {
  const char* fault = std::getenv("VERBS_FAULT");
  return fault != nullptr && fault == name;
}

void log_call(const ibv_context* context, const std::string& call) {
  const char* path = std::getenv("VERBS_LOG");
  if (path == nullptr) return;
  const std::string line = std::string(context->device->name) + ' ' + call + '\n';
  const int file = open(path, O_WRONLY | O_APPEND | O_CREAT, 0666);
  if (write(file, line.data(), line.size()) < 0) std::abort();
  close(file);
}

template <typename Call>
Call* real(Call* /*ours*/, const char* name, const char* version = "IBVERBS_1.1") {
  return reinterpret_cast<Call*>(dlvsym(RTLD_NEXT, name, version));
}

bool is_page_aligned(std::uint64_t number) { return number % static_cast<std::uint64_t>(sysconf(_SC_PAGESIZE)) == 0; }

}  // namespace

extern "C" {

ibv_mr* ibv_reg_mr_iova2(ibv_pd* pd, void* addr, size_t length, uint64_t iova, unsigned int access) {
  auto* call = real(ibv_reg_mr_iova2, "ibv_reg_mr_iova2", "IBVERBS_1.8");
  if (ibv_mr* memory = call(pd, addr, length, iova, access)) {
    host_memory = static_cast<unsigned char*>(addr);
    return memory;
  }
  // The stand-in GPU's memory is closed to the host. Pinned pages stay open to the NIC.
  mprotect(addr, length, PROT_READ | PROT_WRITE);
  ibv_mr* memory = call(pd, addr, length, iova, access);
  mprotect(addr, length, PROT_NONE);
  return memory;
}

int cuMemGetHandleForAddressRange(void* handle, unsigned long long address, size_t size, int type,  // NOLINT(*-naming)
                                  unsigned long long flags) {
  if (has_fault("no-dma-buf") || type != 1 || flags != 0 || !is_page_aligned(address) || !is_page_aligned(size))
    return 1;
  *static_cast<int*>(handle) = memfd_create("dma-buf", 0);
  return 0;
}

ibv_mr* ibv_reg_dmabuf_mr(ibv_pd* pd, uint64_t offset, size_t length, uint64_t iova, int fd, int access) {
  errno = EINVAL;
  if (offset != 0 || fcntl(fd, F_GETFD) < 0) return nullptr;
  return ibv_reg_mr_iova2(pd, reinterpret_cast<void*>(iova), length, iova, static_cast<unsigned>(access));
}

ibv_cq* ibv_create_cq(ibv_context* context, int cqe, void* cq_context, ibv_comp_channel* channel, int comp_vector) {
  while (has_fault("hang")) pause();
  log_call(context, "create_cq");
  return real(ibv_create_cq, "ibv_create_cq")(context, cqe, cq_context, channel, comp_vector);
}

int ibv_destroy_qp(ibv_qp* qp) {
  log_call(qp->context, qp->state == IBV_QPS_ERR ? "destroy_flushed_qp" : "destroy_live_qp");
  return real(ibv_destroy_qp, "ibv_destroy_qp")(qp);
}

int ibv_destroy_cq(ibv_cq* cq) {
  log_call(cq->context, "destroy_cq");
  if (has_fault("corrupt")) host_memory.load()[100] ^= 1;
  return real(ibv_destroy_cq, "ibv_destroy_cq")(cq);
}

int ibv_dereg_mr(ibv_mr* mr) {
  log_call(mr->context, "dereg_mr");
  return real(ibv_dereg_mr, "ibv_dereg_mr")(mr);
}

int ibv_close_device(ibv_context* context) {
  log_call(context, "close_device");
  return real(ibv_close_device, "ibv_close_device")(context);
}
}
