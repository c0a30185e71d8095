// Stands in where cuBLAS is not installed, so that code which only includes it compiles. A call fails to link, by name.
#pragma once
#ifndef __CUDACC_RTC__
#include <cuda_fp16.h>
#include <cuda_runtime.h>

typedef struct cublasContext* cublasHandle_t;
typedef enum {
  CUBLAS_STATUS_SUCCESS = 0, CUBLAS_STATUS_NOT_INITIALIZED = 1, CUBLAS_STATUS_ALLOC_FAILED = 3, CUBLAS_STATUS_INVALID_VALUE = 7,
  CUBLAS_STATUS_ARCH_MISMATCH = 8, CUBLAS_STATUS_MAPPING_ERROR = 11, CUBLAS_STATUS_EXECUTION_FAILED = 13,
  CUBLAS_STATUS_INTERNAL_ERROR = 14, CUBLAS_STATUS_NOT_SUPPORTED = 15, CUBLAS_STATUS_LICENSE_ERROR = 16
} cublasStatus_t;
typedef enum { CUBLAS_OP_N, CUBLAS_OP_T, CUBLAS_OP_C } cublasOperation_t;

#ifdef __cplusplus
extern "C" {
cublasStatus_t cublasCreate(...), cublasDestroy(...), cublasSetStream(...), cublasSetMatrix(...), cublasGetMatrix(...),
    cublasSetVector(...), cublasGetVector(...), cublasSgemm(...), cublasDgemm(...), cublasHgemm(...), cublasSgemv(...),
    cublasSaxpy(...), cublasSdot(...), cublasSscal(...);
}
#endif
#endif
