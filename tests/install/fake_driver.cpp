// A stand-in for libcuda that lists GPUs and runs nothing. It is compiled against NVIDIA's own header.
// FAKE_DRIVER holds the CUDA version, the status of cuInit, and each GPU's architecture: "13000 0 70 90".
#include <cuda.h>

#include <cstdio>
#include <cstdlib>

static const int FIRST_HANDLE = 40;  // so that a GPU's number is not taken for its handle
static bool is_initialised;

static int setting(int index) {
  char* rest = getenv("FAKE_DRIVER");
  int value = 0;
  for (int each = 0; each <= index; each++) value = strtol(rest, &rest, 10);
  return value;
}

static int architecture(CUdevice handle) { return setting(2 + handle - FIRST_HANDLE); }

CUresult cuDriverGetVersion(int* version) {
  *version = setting(0);
  return CUDA_SUCCESS;
}

CUresult cuInit(unsigned) {
  if (setting(1)) return CUresult(setting(1));
  is_initialised = true;
  return setting(2) ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDeviceGetCount(int* count) {
  for (*count = 0; setting(2 + *count);) ++*count;
  return is_initialised ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

CUresult cuDeviceGet(CUdevice* handle, int number) {
  *handle = FIRST_HANDLE + number;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char* name, int size, CUdevice handle) {
  snprintf(name, size, "Card %d", architecture(handle));
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice handle) {
  if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) *value = architecture(handle) / 10;
  else if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR) *value = architecture(handle) % 10;
  else return CUDA_ERROR_INVALID_VALUE;
  return CUDA_SUCCESS;
}
