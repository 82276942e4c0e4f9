// Some rows of a large table: summing them in bags, summing their gradients, and updating them.
#pragma once
#include "threads.h"

constexpr i64 ROWS_AHEAD = 24;  // the rows lie anywhere, so each is asked for long before it is read

INLINE void fetch_row(const float* row, i64 width) {
  for (i64 at = 0; at < min(width, 64); at += 16) __builtin_prefetch(row + at);
}

// y[bag] = the sum of the table's rows ids[bag, :]. A negative id is padding.
KERNEL sum_bags(const float* table, i64 width, const int* ids, i64 bags, i64 length, float* y) {
  parallel_each(bags, length * width, [=](i64 bag) {
    float* total = y + bag * width;
    each_vector(width, [&](i64 c, auto n) INLINED { store(total + c, vec{}, n); });
    for (i64 at = bag * length; at < (bag + 1) * length; at++) {
      fetch_row(table + max(ids[min(at + ROWS_AHEAD, bags * length - 1)], 0) * width, width);
      if (ids[at] < 0) continue;
      const float* row = table + ids[at] * width;
      each_vector(width, [&](i64 c, auto n) INLINED { store(total + c, load(total + c, n) + load(row + c, n), n); });
    }
  });
  return DONE;
}

// Appends a key for each id that is no padding: the id in its upper half, and the number of its bag in the lower.
KERNEL append_row_keys(const int* ids, i64 bags, i64 length, i64 first_bag, i64* keys, i64* count) {
  i64 end = *count;
  for (i64 bag = 0; bag < bags; bag++)
    for (i64 at = bag * length; at < (bag + 1) * length; at++)
      if (ids[at] >= 0) keys[end++] = (i64)ids[at] << 32 | (first_bag + bag);
  *count = end;
  return DONE;
}

// From sorted keys and the bags' gradients: each id once, and the sum of the gradients of the bags that it is in.
KERNEL sum_by_row(const i64* keys, i64 count, const float* gradients, i64 width, i64* ids, float* sums, i64* num_ids) {
  Scratch scratch(2 * (count + 1));
  if (!scratch.data) return OUT_OF_MEMORY;
  i64 *starts = (i64*)scratch.data, found = 0;
  for (i64 at = 0; at < count; at++)
    if (!at || keys[at] >> 32 != keys[at - 1] >> 32) starts[found++] = at;
  starts[found] = count;
  parallel_each(found, width, [=](i64 row) {
    ids[row] = keys[starts[row]] >> 32;
    each_vector(width, [&](i64 c, auto n) INLINED {
      vec total{};
      for (i64 at = starts[row]; at < starts[row + 1]; at++)
        total += load(gradients + (unsigned)keys[at] * width + c, n);
      store(sums + row * width + c, total, n);
    });
  });
  *num_ids = found;
  return DONE;
}

// Calls `body(offset in the tables, gradient, lanes)` for each vector of the rows `ids`, which are distinct.
template <int COUNT, class Body>
Status each_row(float* const (&tables)[COUNT], const i64* ids, const float* gradients, i64 count, i64 width,
                Body body) {
  parallel_each(count, width, [&](i64 row) INLINED {
    UNROLL for (int i = 0; i < COUNT; i++) fetch_row(tables[i] + ids[min(row + ROWS_AHEAD, count - 1)] * width, width);
    i64 start = ids[row] * width;
    each_vector(width, [&](i64 c, auto n) INLINED { body(start + c, load(gradients + row * width + c, n), n); });
  });
  return DONE;
}

KERNEL add_rows(const i64* ids, const float* values, i64 count, i64 width, float* table, double factor) {
  float gain = factor;
  return each_row({table}, ids, values, count, width, [=](i64 at, vec value, auto n) INLINED {
    store(table + at, load(table + at, n) + gain * value, n);
  });
}

KERNEL adagrad_rows(const i64* ids, const float* gradients, i64 count, i64 width, float* table, float* squares,
                    double lr, double epsilon) {
  float rate = lr, floor = epsilon;
  return each_row({table, squares}, ids, gradients, count, width, [=](i64 at, vec gradient, auto n) INLINED {
    vec square = load(squares + at, n) + gradient * gradient;
    store(squares + at, square, n);
    store(table + at, load(table + at, n) - rate * gradient / (root(square) + floor), n);
  });
}

// `lr` and `epsilon` hold the corrections of the moments' bias.
KERNEL adam_rows(const i64* ids, const float* gradients, i64 count, i64 width, float* table, float* means,
                 float* squares, double lr, double beta1, double beta2, double epsilon) {
  float rate = lr, first_kept = beta1, second_kept = beta2, floor = epsilon;
  return each_row({table, means, squares}, ids, gradients, count, width, [=](i64 at, vec gradient, auto n) INLINED {
    vec mean = first_kept * load(means + at, n) + (1 - first_kept) * gradient;
    vec square = second_kept * load(squares + at, n) + (1 - second_kept) * gradient * gradient;
    store(means + at, mean, n), store(squares + at, square, n);
    store(table + at, load(table + at, n) - rate * mean / (root(square) + floor), n);
  });
}
