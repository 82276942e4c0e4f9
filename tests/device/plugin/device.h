// A stand-in for a card, which Paddle's CPU build loads through its interface for plug-in devices.
// Its memory is host memory of a fixed capacity, and its kernels are the CPU's. See docs/guides/accelerators.md.
#pragma once

#include <cstddef>
#include <cstdint>

#include "paddle/phi/backends/device_ext.h"

// Tests read and change this through ctypes: `State` in card.py has the same fields.
struct State {
  int64_t capacity_bytes;
  int64_t used_bytes;
  int64_t num_cards;
  int64_t capability;      // 80 for compute capability 8.0
  int64_t stall_ms;        // how long each download takes
  int64_t has_no_code;     // kernels leave zeros, as those of a build for other cards may
  int64_t calls_to_oom;    // if positive, the kernel call of this number from now runs out of memory
  int64_t num_calls;       // of kernels
  int64_t num_uploads;     // copies from the host
  int64_t num_downloads;   // copies to the host
  int64_t num_copies;      // copies on the card
  int64_t num_waits;       // times that the host waited for work that it had queued
  int64_t has_queued_work;
};

extern "C" State plugin_state;

void AddCollectives(C_DeviceInterface* interface);
void LendCpuKernels();
