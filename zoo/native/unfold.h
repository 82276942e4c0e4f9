// Any convolution as a matrix product (im2col), for a band of the output's rows, counted through all images.
// The matrix is [pixels, groups, taps, channels of a group].
#pragma once
#include "window.h"

KERNEL unfold(const Window* window, const float* x, float* matrix, i64 first_row, i64 num_rows) {
  Window w = *window;
  i64 width = w.channels / w.groups, length = w.taps() * w.channels;
  bool has_runs = w.groups == 1 && w.across.dilation == 1;
  parallel_runs(num_rows * w.across.out_size, length, [&](i64 first, i64 end) {
    i64 line = first_row + first / w.across.out_size, column = first % w.across.out_size;
    i64 image = line / w.down.out_size, row = line % w.down.out_size;
    for (float* target = matrix + first * length; target < matrix + end * length; target += length) {
      bool is_run = has_runs && w.across.input(column, 0) >= 0 && w.across.input(column, w.across.taps - 1) >= 0;
      for (i64 i = 0; i < w.down.taps; i++) {
        i64 y = w.down.input(row, i);
        float* taps = target + i * w.across.taps * width;
        if (is_run && y >= 0) {
          copy_run(taps, x + w.input_at(image, y, w.across.input(column, 0)), w.across.taps * width);
          continue;
        }
        for (i64 j = 0; j < w.across.taps; j++)
          for (i64 group = 0, at = w.across.input(column, j); group < w.groups; group++) {
            float* cell = taps + (group * w.taps() + j) * width;
            y < 0 || at < 0 ? clear_run(cell, width)
                            : copy_run(cell, x + w.input_at(image, y, at) + group * width, width);
          }
      }
      if (++column == w.across.out_size && (column = 0, ++row == w.down.out_size)) row = 0, image++;
    }
  });
  return DONE;
}

// The transpose of `unfold`. It adds to `x`, of which each task owns some rows.
KERNEL fold(const Window* window, const float* matrix, float* x, i64 first_row, i64 num_rows) {
  Window w = *window;
  i64 width = w.channels / w.groups, length = w.taps() * w.channels;
  bool has_runs = w.groups == 1 && w.across.dilation == 1;
  auto reached = [&](i64 line, i64 tap) {
    i64 y = line % w.down.out_size * w.down.stride - w.down.padding + tap * w.down.dilation;
    return line / w.down.out_size * w.down.size + min(max(y, 0), w.down.size - 1);
  };
  i64 top = reached(first_row, 0), count = reached(first_row + num_rows - 1, w.down.taps - 1) + 1 - top;
  parallel_each(count, w.across.out_size * length / w.down.stride, [&](i64 index) {
    i64 image = (top + index) / w.down.size, y = (top + index) % w.down.size;
    for (i64 i = 0; i < w.down.taps; i++) {
      i64 row = w.down.output(y, i), line = image * w.down.out_size + row - first_row;
      if (row < 0 || line < 0 || line >= num_rows) continue;
      for (i64 column = 0; column < w.across.out_size; column++) {
        const float* taps = matrix + (line * w.across.out_size + column) * length + i * w.across.taps * width;
        if (has_runs && w.across.input(column, 0) >= 0 && w.across.input(column, w.across.taps - 1) >= 0) {
          add_run(x + w.input_at(image, y, w.across.input(column, 0)), taps, w.across.taps * width);
          continue;
        }
        for (i64 j = 0; j < w.across.taps; j++)
          for (i64 group = 0, at = w.across.input(column, j); at >= 0 && group < w.groups; group++)
            add_run(x + w.input_at(image, y, at) + group * width, taps + (group * w.taps() + j) * width, width);
      }
    }
  });
  return DONE;
}
