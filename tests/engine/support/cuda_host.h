// Lets g++ compile and run generated CUDA kernels unchanged.
// Blocks run one after another. A block's threads are coroutines that hand over at each barrier and shuffle.
#include <math.h>
#include <setjmp.h>
#include <stdint.h>
#include <string.h>
#include <ucontext.h>

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(threads)
#define __shared__ static

namespace host {
constexpr unsigned most_threads = 256, warp_size = 32, stack_bytes = 128 * 1024;
enum Wait { none, warp, block, finished };
enum Outcome { success, divergent_barrier };

struct Thread {
  jmp_buf resume;
  bool started;
  Wait wait;
  uint64_t offered;
  alignas(16) char stack[stack_bytes];
};
static Thread threads[most_threads];
static jmp_buf scheduler;
static void (*body)(void**);
static void** arguments;
}  // namespace host

static struct { unsigned x; } threadIdx, blockIdx;

static void wait_for(host::Wait scope) {
  host::Thread& self = host::threads[threadIdx.x];
  self.wait = scope;
  if (!_setjmp(self.resume)) _longjmp(host::scheduler, 1);
}

static void __syncthreads() { wait_for(host::block); }

template <class T> static T __shfl_xor_sync(unsigned, T value, int distance) {
  memcpy(&host::threads[threadIdx.x].offered, &value, sizeof value);
  wait_for(host::warp);
  memcpy(&value, &host::threads[threadIdx.x ^ distance].offered, sizeof value);
  wait_for(host::warp);
  return value;
}

static int __float_as_int(float value) {
  int bits;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

static float __int_as_float(int bits) {
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

namespace host {
static void run_thread() {
  for (;;) {
    body(arguments);
    wait_for(finished);
  }
}

// A context only gives a thread its stack. Switching with one would cost a system call each time.
static void resume(Thread& thread) {
  if (_setjmp(scheduler)) return;
  if (thread.started) _longjmp(thread.resume, 1);
  thread.started = true;
  ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = thread.stack;
  context.uc_stack.ss_size = stack_bytes;
  makecontext(&context, run_thread, 0);
  setcontext(&context);
}

static bool all_wait_for(Wait scope, unsigned first, unsigned count) {
  for (unsigned t = first; t < first + count; t++)
    if (threads[t].wait != scope) return false;
  return true;
}

// Each warp runs as far as it can before the next starts, which is what exposes a missing barrier.
static Outcome run_block(unsigned size, bool backwards) {
  do {
    for (unsigned done = 0; done < size; done += warp_size) {
      unsigned first = backwards ? size - warp_size - done : done;
      do {
        for (threadIdx.x = first; threadIdx.x < first + warp_size; threadIdx.x++) resume(threads[threadIdx.x]);
      } while (all_wait_for(warp, first, warp_size));
    }
  } while (all_wait_for(block, 0, size));
  return all_wait_for(finished, 0, size) ? success : divergent_barrier;
}
}  // namespace host

extern "C" int launch(void (*body)(void**), void** arguments, unsigned blocks, unsigned size, int cooperates,
                      int backwards) {
  host::body = body;
  host::arguments = arguments;
  for (unsigned b = 0; b < blocks; b++) {
    blockIdx.x = backwards ? blocks - 1 - b : b;
    if (cooperates) {
      if (host::Outcome outcome = host::run_block(size, backwards)) return outcome;
    } else {
      for (threadIdx.x = 0; threadIdx.x < size; threadIdx.x++) body(arguments);
    }
  }
  return host::success;
}
