// Depthwise and grouped convolutions whose groups have as many outputs as inputs: a power of two, or whole vectors.
//
// The lanes are output channels, and each takes `width` turns, one for each input of its group. If a vector holds
// several groups, lane i reads lane i ^ turn. Otherwise all lanes read the group's input number `turn`.
// So the weights are laid out as [channels / LANES, taps, turns, LANES].
#pragma once
#include "depthwise.h"

constexpr int MAX_TAPS = 54;  // 7x7, filled up to a multiple of nine

// WIDTH is that of a group, or LANES for any wider one.
template <int WIDTH, class Lanes>
INLINE vec operand(const float* x, int turn, Lanes n) {
  if constexpr (WIDTH == LANES) return splat(x[turn]);
  vec own = load(x, n);
  switch (turn) {
    case 1:
      return swapped<1>(own);
    case 2:
      return swapped<2>(own);
    case 3:
      return swapped<3>(own);
    case 4:
      return swapped<4>(own);
    case 5:
      return swapped<5>(own);
    case 6:
      return swapped<6>(own);
    case 7:
      return swapped<7>(own);
  }
  return own;
}

// Calls `body(place, index)` for each of the weights, with its place in our layout and its index in [out, in, taps].
// Transposed, inputs and outputs change roles.
template <class Body>
void each_weight(const Window& w, bool is_transposed, Body body) {
  i64 width = w.channels / w.groups, taps = w.taps();
  parallel_each(ceil_div(w.channels, LANES), LANES * width * taps * 4, [&](i64 vector) {
    for (i64 out = vector * LANES; out < min((vector + 1) * LANES, w.channels); out++)
      for (i64 turn = 0, own = out % width; turn < width; turn++) {
        i64 other = width < LANES ? own ^ turn : turn;
        i64 kernel = is_transposed ? (out - own + other) * width + own : out * width + other;
        for (i64 tap = 0; tap < taps; tap++)
          body(((vector * taps + tap) * width + turn) * LANES + out % LANES, kernel * taps + tap);
      }
  });
}

// For `count` pixels from `first` on, what each tap reads: [taps, PIXELS]. It is `zeros` in the padding and after them.
template <int PIXELS>
void locate_taps(const Window& w, bool is_transposed, const float* maps, const float* zeros, i64 first, i64 count,
                 const float* (*sources)[PIXELS]) {
  i64 height = is_transposed ? w.down.size : w.down.out_size, width = is_transposed ? w.across.size : w.across.out_size;
  i64 column = first % width, row = first / width % height, image = first / width / height;
  for (i64 pixel = 0; pixel < PIXELS; pixel++) {
    i64 columns[MAX_TAPS], tap = 0;
    for (i64 j = 0; j < w.across.taps; j++)
      columns[j] = is_transposed ? w.across.output(column, j) : w.across.input(column, j);
    for (i64 i = 0; i < w.down.taps; i++) {
      i64 y = pixel >= count ? -1 : is_transposed ? w.down.output(row, i) : w.down.input(row, i);
      const float* line = maps + (is_transposed ? w.output_at(image, y, 0) : w.input_at(image, y, 0));
      for (i64 j = 0; j < w.across.taps; j++)
        sources[tap++][pixel] = (y | columns[j]) < 0 ? zeros : line + columns[j] * w.channels;
    }
    if (++column == width && (column = 0, ++row == height)) row = 0, image++;
  }
}

template <int WIDTH>
void convolve_groups(const Window& w, bool is_transposed, const float* maps, const float* zeros, const float* weights,
                     float* result, Epilogue given) {
  constexpr int PIXELS = 8;
  i64 total = w.images * (is_transposed ? w.down.size * w.across.size : w.down.out_size * w.across.out_size);
  parallel_each(ceil_div(total, PIXELS), PIXELS * w.channels * 2, [&](i64 block) {
    const i64 first = block * PIXELS, count = min(PIXELS, total - first);
    const i64 taps = w.taps(), channels = w.channels, width = WIDTH < LANES ? WIDTH : channels / w.groups;
    const i64 ahead = PIXELS * channels * (is_transposed ? 1 : w.across.stride);
    const i64 newest = is_transposed ? 0 : taps - 1;
    Epilogue epilogue = given;
    const float* sources[MAX_TAPS][PIXELS];
    locate_taps(w, is_transposed, maps, zeros, first, count, sources);
    each_vector(channels, [&](i64 c, auto n) INLINED {
      const float* weight = weights + c * taps * width;
      i64 start = c - c % width;
      UNROLL for (int pixel = 0; pixel < PIXELS; pixel++) {  // the next block's new row, and its results
        __builtin_prefetch(sources[newest][pixel] + c + ahead);
        __builtin_prefetch(result + (first + PIXELS + pixel) * channels + c, 1);
      }
      vec totals[PIXELS] = {};
      for (i64 tap = 0; tap < taps; tap++, weight += width * LANES) {
        if constexpr (WIDTH < LANES) {
          UNROLL for (int pixel = 0; pixel < PIXELS; pixel++) UNROLL for (int turn = 0; turn < WIDTH; turn++)
              totals[pixel] += load(weight + turn * LANES) * operand<WIDTH>(sources[tap][pixel] + c, turn, n);
        } else {
          _Pragma("GCC unroll 2") for (i64 turn = 0; turn < width; turn++)
              UNROLL for (int pixel = 0; pixel < PIXELS; pixel++) totals[pixel] +=
              load(weight + turn * LANES) * sources[tap][pixel][start + turn];
        }
      }
      UNROLL for (int pixel = 0; pixel < PIXELS; pixel++) {
        i64 at = (first + pixel) * channels + c;
        if (pixel < count) store(result + at, epilogue(totals[pixel], c, at, n), n);
      }
    });
  });
}

// Adds the weight's gradient over some pixels and channels to `sums`, in which the taps are filled up to `taps`.
template <int WIDTH>
void sum_groups(const Window& w, const float* x, const float* zeros, const float* dy, i64 first, i64 end, i64 left,
                i64 right, float* sums) {
  constexpr int PIXELS = 16, TURNS = WIDTH < 8 ? WIDTH : 8, TAPS = TURNS == 1 ? 9 : TURNS < 8 ? 3 : 1;
  const i64 taps = w.taps(), channels = w.channels, width = WIDTH < LANES ? WIDTH : channels / w.groups;
  const float* sources[MAX_TAPS][PIXELS];
  for (i64 tap = taps; tap < round_up(taps, TAPS); tap++)
    for (auto& source : sources[tap]) source = zeros;
  for (; first < end; first += PIXELS) {
    i64 count = min(PIXELS, end - first);
    locate_taps(w, false, x, zeros, first, count, sources);
    each_vector(right - left, [&](i64 offset, auto n) INLINED {
      i64 c = left + offset;
      vec gradients[PIXELS];  // side by side: in a wide map they would compete for the cache
      for (i64 pixel = 0; pixel < count; pixel++) {
        gradients[pixel] = load(dy + (first + pixel) * channels + c, n);
        __builtin_prefetch(sources[taps - 1][pixel] + c + PIXELS * channels * w.across.stride, 0, 2);
        __builtin_prefetch(dy + (first + PIXELS + pixel) * channels + c, 0, 2);
      }
      for (i64 tap = 0; tap < taps; tap += TAPS)
        for (i64 turn = 0; turn < width; turn += TURNS) {
          i64 start = c - c % width + turn;
          vec totals[TAPS][TURNS] = {};
          for (i64 pixel = 0; pixel < count; pixel++) {
            vec gradient = gradients[pixel];
            UNROLL for (int i = 0; i < TAPS; i++) UNROLL for (int j = 0; j < TURNS; j++) totals[i][j] +=
                gradient * operand<WIDTH>(sources[tap + i][pixel] + start, j, n);
          }
          UNROLL for (int i = 0; i < TAPS; i++) UNROLL for (int j = 0; j < TURNS; j++) {
            float* at = sums + c * taps * width + ((tap + i) * width + turn + j) * LANES;
            if (tap + i < taps) store(at, load(at) + totals[i][j]);
          }
        }
    });
  }
}

#define FOR_WIDTH(width, function) \
  (width == 1   ? function<1>      \
   : width == 2 ? function<2>      \
   : width == 4 ? function<4>      \
   : width == 8 ? function<8>      \
                : function<LANES>)

// `arranged` has room for channels that are filled up to 16.
KERNEL grouped_weights(const Window* w, const float* weight, i64 is_transposed, float* arranged) {
  i64 each = w->channels / w->groups * w->taps();
  if (w->channels % LANES) clear_run(arranged + w->channels / LANES * LANES * each, LANES * each);
  each_weight(*w, is_transposed, [&](i64 place, i64 index) INLINED { arranged[place] = weight[index]; });
  return DONE;
}

// The convolution, or transposed, its input's gradient. `zeros` is a row of them, of the wider map.
KERNEL grouped(const Window* w, i64 is_transposed, const float* maps, const float* zeros, const float* weights,
               float* result, const float* gain, const float* bias, const float* shortcut, i64 has_relu) {
  i64 width = w->channels / w->groups;
  Epilogue epilogue{gain, bias, shortcut, has_relu};
  // Pixels that are 2 KiB apart compete for the cache, which makes a run along a row the slower way at stride 1.
  bool slides = is_depthwise_3x3(*w) && (w->channels % 512 || w->across.stride > 1);
  if (slides && !is_transposed)
    convolve_depthwise(*w, false, maps, zeros, weights, result, epilogue);
  else if (!slides || !depthwise_input_gradient(*w, maps, zeros, weights, result))
    FOR_WIDTH(width, convolve_groups)(*w, is_transposed, maps, zeros, weights, result, epilogue);
  return DONE;
}

KERNEL grouped_weight_gradient(const Window* w, const float* x, const float* zeros, const float* dy, float* dw) {
  const i64 slice = is_depthwise_3x3(*w) ? w->channels : 128;  // a task's channels
  i64 width = w->channels / w->groups, each = width * w->taps(), size = round_up(w->channels, LANES) * each;
  i64 rows = w->images * w->down.out_size, total = rows * w->across.out_size, slices = ceil_div(w->channels, slice);
  i64 parts = max(1, min(total * slice / (2 * GRAIN), ceil_div(4 * num_threads(), slices)));
  Scratch sums(parts * size);
  if (!sums.data) return OUT_OF_MEMORY;
  parallel(parts * slices, [&](i64 task) {
    i64 part = task / slices, left = task % slices * slice, right = min(left + slice, w->channels);
    float* own = sums.data + part * size;
    clear_run(own + left * each, round_up(right - left, LANES) * each);
    if (is_depthwise_3x3(*w))
      return sum_depthwise(*w, x, zeros, dy, rows * part / parts, rows * (part + 1) / parts, own);
    FOR_WIDTH(width, sum_groups)(*w, x, zeros, dy, total * part / parts, total * (part + 1) / parts, left, right, own);
  });
  each_weight(*w, false, [&](i64 place, i64 index) INLINED {
    dw[index] = 0;
    for (i64 part = 0; part < parts; part++) dw[index] += sums.data[part * size + place];
  });
  return DONE;
}
