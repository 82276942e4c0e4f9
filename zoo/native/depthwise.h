// Depthwise 3x3 convolutions, a row at a time. A vector of channels runs along it, with its nine weights in registers.
//
// The weights are laid out as in grouped.h: [channels / LANES, taps, LANES]. `zeros` is a row of the padding.
#pragma once
#include "window.h"

inline bool is_depthwise_3x3(const Window& w) {
  return w.groups == w.channels && w.down.taps == 3 && w.across.taps == 3;
}

// The three rows of the input that one row of the output reads.
struct InputRows {
  const float* rows[3];
  const float* next;  // the rows that the next row of the output adds
  Axis across;
  i64 channels, first, end;  // the outputs from `first` to `end` read no padding at the sides

  InputRows(const Window& w, const float* x, const float* zeros, i64 index) : across(w.across), channels(w.channels) {
    i64 image = index / w.down.out_size, row = index % w.down.out_size;
    for (int i = 0; i < 3; i++) {
      i64 y = w.down.input(row, i);
      rows[i] = y < 0 ? zeros : x + w.input_at(image, y, 0);
    }
    next = x + w.input_at(image, row * w.down.stride - w.down.padding + 2 * w.down.dilation + 1, 0);
    first = min(max(0, ceil_div(across.padding, across.stride)), across.out_size);
    end = min(max(first, ceil_div(across.size + across.padding - 2 * across.dilation, across.stride)), across.out_size);
  }

  // Calls `body(offset, tap)` for each output of the channels from `c` on. `tap(i, j)` gives an input.
  // A row is read across its pixels, so the next rows, and the row after `other`, are fetched in the order of memory.
  template <class Lanes, class Body>
  INLINE void slide(i64 c, Lanes n, const float* other, Body body) const {
    const float *top = rows[0] + c, *middle = rows[1] + c, *bottom = rows[2] + c;
    const i64 gap = across.dilation * channels, step = across.stride * channels, count = across.out_size;
    const i64 fetch_step = across.stride * across.stride * LANES;
    const float *fetched = next + c / LANES * count * fetch_step, *other_fetched = other + (channels + c) * count;
    auto at_side = [&](i64 column) INLINED {
      body(column * channels + c, [&](int i, int j) INLINED {
        i64 x = across.input(column, j);
        return x < 0 ? vec{} : load(rows[i] + x * channels + c, n);
      });
    };
    auto fetch = [&]() INLINED {
      for (i64 at = 0; at < fetch_step; at += 16) __builtin_prefetch(fetched + at, 0, 2);
      __builtin_prefetch(other_fetched, 0, 2);
      fetched += fetch_step, other_fetched += LANES;
    };
    for (i64 column = 0; column < first; column++) fetch(), at_side(column);
    for (i64 column = first, at = first * step - across.padding * channels; column < end; column++, at += step) {
      fetch();
      body(column * channels + c, [&](int i, int j) INLINED {
        return load((i == 0 ? top : i == 1 ? middle : bottom) + at + j * gap, n);
      });
    }
    for (i64 column = end; column < count; column++) fetch(), at_side(column);
  }
};

// With `is_flipped`, the kernel is turned by half a circle.
static void convolve_depthwise(const Window& w, bool is_flipped, const float* x, const float* zeros,
                               const float* weights, float* y, Epilogue given) {
  i64 length = w.across.out_size * w.channels;
  parallel_each(w.images * w.down.out_size, 2 * length, [&](i64 row) {
    const InputRows input(w, x, zeros, row);
    const Epilogue epilogue = given.from(0, row * length);
    float* result = y + row * length;
    each_vector(w.channels, [&](i64 c, auto n) INLINED {
      vec kernel[9];
      UNROLL for (int tap = 0; tap < 9; tap++) kernel[tap] =
          load(weights + c * 9 + (is_flipped ? 8 - tap : tap) * LANES);
      input.slide(c, n, result, [&](i64 at, auto tap) INLINED {
        vec totals[3] = {};
        UNROLL for (int i = 0; i < 3; i++) UNROLL for (int j = 0; j < 3; j++) totals[i] +=
            kernel[3 * i + j] * tap(i, j);
        store(result + at, epilogue(totals[0] + totals[1] + totals[2], c, at, n), n);
      });
    });
  });
}

// The input's gradient at stride 2 and padding 1. Four neighbours of `dy` give a square of four of `dx`.
static void spread_depthwise(const Window& w, const float* dy, const float* zeros, const float* weights, float* dx) {
  const i64 channels = w.channels, count = w.across.out_size, width = w.across.size, length = width * channels;
  parallel_each(w.images * w.down.out_size, 4 * length, [&](i64 index) {
    i64 image = index / w.down.out_size, row = index % w.down.out_size;
    const float *upper = dy + index * count * channels, *lower = upper + count * channels;
    const float* fetched = lower + count * channels;
    if (row + 1 == w.down.out_size) lower = zeros;
    float* even = dx + w.input_at(image, 2 * row, 0);
    float* odd = 2 * row + 1 < w.down.size ? even + length : nullptr;
    const float* next = even + 2 * length;
    each_vector(channels, [&](i64 c, auto n) INLINED {
      vec k[9];
      UNROLL for (int tap = 0; tap < 9; tap++) k[tap] = load(weights + c * 9 + tap * LANES);
      vec above = load(upper + c, n), below = load(lower + c, n);
      for (i64 column = 0, at = c; column < count; column++, at += 2 * channels, fetched += LANES, next += 4 * LANES) {
        __builtin_prefetch(fetched, 0, 2);
        UNROLL for (int line = 0; line < 4 * LANES; line += 16) __builtin_prefetch(next + line, 0, 2);
        i64 right = (column + 1) * channels + c;
        vec above_right = column + 1 < count ? load(upper + right, n) : vec{};
        vec below_right = column + 1 < count ? load(lower + right, n) : vec{};
        store(even + at, k[4] * above, n);
        if (odd) store(odd + at, k[7] * above + k[1] * below, n);
        if (2 * column + 1 < width) {
          store(even + at + channels, k[5] * above + k[3] * above_right, n);
          if (odd) store(odd + at + channels, k[8] * above + k[6] * above_right + k[2] * below + k[0] * below_right, n);
        }
        above = above_right, below = below_right;
      }
    });
  });
}

// Whether it knew a way for these strides.
static bool depthwise_input_gradient(const Window& w, const float* dy, const float* zeros, const float* weights,
                                     float* dx) {
  auto halves = [](Axis axis) { return axis.stride == 2 && axis.padding == 1 && axis.dilation == 1; };
  auto reversed = [](Axis a) { return Axis{a.out_size, a.size, 3, 1, 2 * a.dilation - a.padding, a.dilation}; };
  if (halves(w.down) && halves(w.across)) {
    spread_depthwise(w, dy, zeros, weights, dx);
    return true;
  }
  if (w.down.stride > 1 || w.across.stride > 1) return false;
  Window back{w.images, w.channels, w.channels, w.groups, reversed(w.down), reversed(w.across)};
  convolve_depthwise(back, true, dy, zeros, weights, dx, {});
  return true;
}

// Adds the weight's gradient over the rows of `dy` from `first` to `end`, counted through all images, to `sums`.
static void sum_depthwise(const Window& w, const float* x, const float* zeros, const float* dy, i64 first, i64 end,
                          float* sums) {
  for (i64 row = first; row < end; row++) {
    const InputRows input(w, x, zeros, row);
    const float* gradients = dy + row * w.across.out_size * w.channels;
    each_vector(w.channels, [&](i64 c, auto n) INLINED {
      vec totals[9] = {};
      input.slide(c, n, gradients, [&](i64 at, auto tap) INLINED {
        vec gradient = load(gradients + at, n);
        UNROLL for (int i = 0; i < 3; i++) UNROLL for (int j = 0; j < 3; j++) totals[3 * i + j] += gradient * tap(i, j);
      });
      UNROLL for (int tap = 0; tap < 9; tap++) {
        float* at = sums + c * 9 + tap * LANES;
        store(at, load(at) + totals[tap]);
      }
    });
  }
}
