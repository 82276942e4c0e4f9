// Operations that treat each value, or each channel, alike.
#pragma once
#include "threads.h"

// y = relu(x + shortcut), each of which is optional.
KERNEL activate(const float* x, const float* shortcut, i64 has_relu, float* y, i64 size) {
  Epilogue epilogue{nullptr, nullptr, shortcut, has_relu};
  parallel_vectors(size, [=](i64 at, auto n) INLINED { store(y + at, epilogue(load(x + at, n), 0, at, n), n); });
  return DONE;
}

// dx = dy where y > 0, and else 0.
KERNEL relu_gradient(const float* y, const float* dy, float* dx, i64 size) {
  parallel_vectors(size,
                   [=](i64 at, auto n) INLINED { store(dx + at, load(y + at, n) > 0 ? load(dy + at, n) : vec{}, n); });
  return DONE;
}

// y = x where signs > 0, and else slope * x. It is a leaky ReLU if `signs` is x, and also that function's gradient.
KERNEL leak(const float* x, const float* signs, double slope, float* y, i64 size) {
  float factor = slope;
  parallel_vectors(size, [=](i64 at, auto n) INLINED {
    vec value = load(x + at, n);
    store(y + at, load(signs + at, n) > 0 ? value : value * factor, n);
  });
  return DONE;
}

// y = min(max(x, 0), 6)
KERNEL relu6(const float* x, float* y, i64 size) {
  parallel_vectors(size, [=](i64 at, auto n) INLINED {
    vec positive = relu(load(x + at, n));
    store(y + at, positive > 6 ? splat(6) : positive, n);
  });
  return DONE;
}

// dx = dy where 0 < y < 6, and else 0.
KERNEL relu6_gradient(const float* y, const float* dy, float* dx, i64 size) {
  parallel_vectors(size, [=](i64 at, auto n) INLINED {
    vec output = load(y + at, n);
    store(dx + at, (output > 0) & (output < 6) ? load(dy + at, n) : vec{}, n);
  });
  return DONE;
}

// GELU is x times a share that rises from 0 to 1. This is that share, and its derivative.
struct Gate {
  vec share, slope;

  INLINE Gate(vec x, bool is_tanh) {
    if (is_tanh) {
      share = sigmoid(x * (1.59576912f + 0.0713548163f * x * x));
      slope = share * (1 - share) * (1.59576912f + 0.214064449f * x * x);
      return;
    }
    // The normal distribution's tail, by formula 26.2.17 of Abramowitz and Stegun, whose error is under 7.5e-8.
    vec t = 1 / (1 + 0.2316419f * larger(x, -x));
    slope = 0.39894228f * exponential(-0.5f * x * x);
    vec series = (((1.330274429f * t - 1.821255978f) * t + 1.781477937f) * t - 0.356563782f) * t + 0.31938153f;
    vec tail = slope * series * t;
    share = x < 0 ? tail : 1 - tail;
  }
};

KERNEL gelu(const float* x, float* y, i64 size, i64 is_tanh) {
  parallel_vectors(size, [=](i64 at, auto n) INLINED {
    vec input = load(x + at, n);
    store(y + at, input * Gate(input, is_tanh).share, n);
  });
  return DONE;
}

KERNEL gelu_gradient(const float* x, const float* dy, float* dx, i64 size, i64 is_tanh) {
  parallel_vectors(size, [=](i64 at, auto n) INLINED {
    vec input = load(x + at, n);
    Gate gate(input, is_tanh);
    store(dx + at, load(dy + at, n) * (gate.share + input * gate.slope), n);
  });
  return DONE;
}

// Two rounds of multiplying and shifting, as in MurmurHash3's last step.
INLINE uvec scrambled(uvec x) {
  x = (x ^ x >> 16) * 0x85EBCA6Bu;
  x = (x ^ x >> 13) * 0xC2B2AE35u;
  return x ^ x >> 16;
}

// y = x * factor + shortcut, without the values that are dropped. `threshold` is their share of 2^32.
// The mask is a function of the seeds and the place, so the backward pass draws it again and none is stored.
KERNEL dropout(const float* x, const float* shortcut, float* y, i64 size, i64 threshold, double factor, i64 seed,
               i64 other_seed) {
  float gain = factor;
  parallel_vectors(size, [=](i64 at, auto n) INLINED {
    uvec places = (uvec)lane_numbers() + unsigned(at + seed);
    uvec drawn = scrambled(scrambled(places) ^ unsigned(other_seed + (at >> 32)));
    vec kept = load(x + at, n) * (drawn >= unsigned(threshold) ? splat(gain) : vec{});
    store(y + at, shortcut ? kept + load(shortcut + at, n) : kept, n);
  });
  return DONE;
}

// [images, pixels, channels], which a task reads some rows of one image of.
struct Rows {
  i64 images, pixels, channels;

  // How far ahead a body of `sum` should fetch, since that reads four rows at a time.
  i64 ahead() const { return max(4 * channels, 1024); }

  i64 parts() const {
    return max(ceil_div(pixels, 2048),
               min(ceil_div(num_parts(images * pixels, channels), images), ceil_div(pixels, 16)));
  }

  // Calls `body(task, image, first, end)`, with rows that are counted through all images.
  template <class Body>
  void each_part(Body body) const {
    i64 count = parts();
    parallel_each(images * count, pixels / count * channels, [&](i64 task) INLINED {
      i64 image = task / count, part = task % count;
      body(task, image, image * pixels + pixels * part / count, image * pixels + pixels * (part + 1) / count);
    });
  }

  // Calls `body(offset, image * channels + channel, lanes)` for each vector.
  template <class Body>
  void each(Body body) const {
    each_part([&](i64, i64 image, i64 first, i64 end) {
      Body own = body;
      for (i64 row = first, width = channels; row < end; row++)
        each_vector(width, [&](i64 c, auto n) INLINED { own(row * width + c, image * width + c, n); });
    });
  }

  // Sums the two terms that `body(offset, image * channels + channel, lanes, first, second)` adds to, over each image's
  // pixels, into [2, images, channels].
  template <class Body>
  Status sum(float* sums, Body body) const {
    i64 count = parts(), padded = round_up(channels, 16);
    Scratch partial(images * count * 2 * padded);
    if (!partial.data) return OUT_OF_MEMORY;
    each_part([&](i64 task, i64 image, i64 first, i64 end) {
      Body own = body;
      float* totals = partial.data + task * 2 * padded;
      clear_run(totals, 2 * padded);
      for (i64 top = first, width = channels; top < end; top += 4)
        each_vector(width, [&](i64 c, auto n) INLINED {
          vec one{}, two{};
          for (i64 row = top; row < min(top + 4, end); row++) own(row * width + c, image * width + c, n, one, two);
          store(totals + c, load(totals + c) + one);
          store(totals + padded + c, load(totals + padded + c) + two);
        });
    });
    parallel_each(2 * images, count * channels, [&](i64 task) {
      float* target = sums + task * channels;
      const float* source = partial.data + (task % images * count * 2 + task / images) * padded;
      copy_run(target, source, channels);
      for (i64 part = 1; part < count; part++) add_run(target, source + part * 2 * padded, channels);
    });
    return DONE;
  }
};

// y = relu(x * gain + bias + shortcut), with gains and biases of [images, channels]. All but y are optional.
KERNEL affine(const float* x, float* y, i64 images, i64 pixels, i64 channels, const float* gain, const float* bias,
              const float* shortcut, i64 has_relu) {
  Epilogue epilogue{gain, bias, shortcut, has_relu};
  Rows{images, pixels, channels}.each(
      [=](i64 at, i64 c, auto n) INLINED { store(y + at, epilogue(x ? load(x + at, n) : vec{}, c, at, n), n); });
  return DONE;
}

// x = x * slope + other * gain + bias, with factors of [images, channels].
KERNEL blend(float* x, const float* other, i64 images, i64 pixels, i64 channels, const float* slope, const float* gain,
             const float* bias) {
  Rows{images, pixels, channels}.each([=](i64 at, i64 c, auto n) INLINED {
    store(x + at, load(x + at, n) * load(slope + c, n) + load(other + at, n) * load(gain + c, n) + load(bias + c, n),
          n);
  });
  return DONE;
}

// With g = dy where y > 0: d_shortcut = g, dx = g * gain, and the sums of g and of g * x. All but dy and these are
// optional.
KERNEL affine_gradient(const float* dy, const float* y, const float* x, const float* gain, float* d_shortcut, float* dx,
                       float* sums, i64 images, i64 pixels, i64 channels) {
  Rows rows{images, pixels, channels};
  i64 ahead = rows.ahead();
  return rows.sum(sums, [=](i64 at, i64 c, auto n, vec& one, vec& two) INLINED {
    vec g = load_and_fetch(dy + at, ahead, n);
    if (y) g = load_and_fetch(y + at, ahead, n) > 0 ? g : vec{};
    one += g;
    if (x) two += g * load_and_fetch(x + at, ahead, n);
    if (d_shortcut) store_and_fetch(d_shortcut + at, g, ahead, n);
    if (dx) store_and_fetch(dx + at, gain ? g * load(gain + c, n) : g, ahead, n);
  });
}

// Adds row i of `rows` to row ids[i] of `table`. Each task owns some rows of the table, and first clears them.
KERNEL embedding_gradient(const float* rows, const i64* ids, i64 count, i64 skipped_id, float* table, i64 size,
                          i64 width) {
  parallel_runs(size, width, [&](i64 first, i64 end) {
    clear_run(table + first * width, (end - first) * width);
    for (i64 row = 0; row < count; row++)
      if (ids[row] >= first && ids[row] < end && ids[row] != skipped_id)
        add_run(table + ids[row] * width, rows + row * width, width);
  });
  return DONE;
}
