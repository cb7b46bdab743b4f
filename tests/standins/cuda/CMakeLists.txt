if(NOT TARGET shakedown_cuda_headers OR NOT TARGET shakedown_mpi)
  shakedown_leave_out("the CUDA stand-ins" "they need MPI and the headers of CUDA")
  return()
endif()

shakedown_library(cuda_stand_ins
  SOURCES block_scales.cpp cublas.cpp cublaslt.cpp links.cpp machine.cpp memory.cpp products.cpp runtime.cpp scheduler.cpp
  USES device cuda_headers)

if(TARGET shakedown_nccl_headers)
  target_sources(shakedown_cuda_stand_ins PRIVATE collectives.cpp mailbox.cpp nccl.cpp nccl_log.cpp)
  target_link_libraries(shakedown_cuda_stand_ins PUBLIC shakedown_nccl_headers PRIVATE MPI::MPI_CXX)
endif()

shakedown_cuda_module(backend-cuda-simulated ${PROJECT_BINARY_DIR}/standins LINKS shakedown_cuda_stand_ins)

if(TARGET shakedown_nccl_host)
  shakedown_test(cuda_stand_in SOURCES stand_in_test.cpp USES cuda_host nccl_host cuda_stand_ins)
  set_tests_properties(cuda_stand_in PROPERTIES ENVIRONMENT_MODIFICATION CUDA_VISIBLE_DEVICES=unset:)
endif()
