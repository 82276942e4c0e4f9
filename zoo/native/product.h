// Matrix products, blocked as in Goto and van de Geijn (2008).
//
// A block of B is packed into panels that stay in a core's second cache. Six rows of A, in its first, then meet each
// panel, and their results stay in registers. A is read where it lies, unless it is transposed or rounded to bfloat16.
#pragma once
#include "copies.h"

constexpr int TILE_ROWS = 6;
constexpr int TILE_VECTORS = LANES == 8 ? 2 : 4;
constexpr int PANEL = TILE_VECTORS * LANES;  // columns
constexpr i64 BLOCK = 1 << 16;               // floats of B that are packed at a time
constexpr i64 DEPTH = 256;                   // rows of such a block, unless it is narrow
constexpr i64 STRIP = 8 * TILE_ROWS;         // rows of a transposed A that are packed at a time
constexpr i64 STRIP_STEP = 8 * DEPTH + 48;   // no power of two, or its tiles would compete for the cache
constexpr i64 FEW_ROWS = 2 * TILE_ROWS;      // with no more, packing B would cost as much as the product
constexpr i64 STEP_ROWS = 128;               // with no more, a packed B is read in half blocks

// One of the strides is 1, unless it is a B that `pack` has laid out as [panels, rows, PANEL].
struct Matrix {
  const float* data;
  i64 down, across;
  bool is_packed = false;

  // `at` then holds for a column that starts a panel.
  static Matrix packed(const float* data, i64 rows) { return {data, PANEL, rows, true}; }
  const float* at(i64 row, i64 column) const { return data + row * down + column * across; }
};

// To bfloat16, in the upper half of each lane. A tie goes to the even neighbour.
INLINE uvec rounded(vec x) {
  uvec bits = (uvec)x;
  return (x == x ? bits + 0x7FFF + (bits >> 16 & 1) : bits | 0x400000) & 0xFFFF0000;
}

// With HALF, each lane of `a` and `b` holds two bfloat16 numbers, and both products are added.
template <bool HALF>
INLINE vec multiply_add(vec a, vec b, vec total) {
  if constexpr (!HALF) return total + a * b;
#ifdef __AVX512BF16__
  return _mm512_dpbf16_ps(total, (__m512bh)a, (__m512bh)b);
#else
  return total + (vec)((uvec)a & 0xFFFF0000) * (vec)((uvec)b & 0xFFFF0000) +
         (vec)((uvec)a << 16) * (vec)((uvec)b << 16);
#endif
}

// In place: rows 2i and 2i + 1 become the pairs of row i.
static void pair_rows(float* rows, i64 count, i64 width) {
  for (i64 row = 0; row < count; row += 2)
    each_vector(width, [&](i64 at, auto n) INLINED {
      vec second = row + 1 < count ? load(rows + (row + 1) * width + at, n) : vec{};
      store(rows + row / 2 * width + at, (vec)(rounded(load(rows + row * width + at, n)) >> 16 | rounded(second)), n);
    });
}

// Neighbours in a row become pairs. It writes whole vectors.
static void pair_columns(const float* row, i64 count, float* pairs) {
  typedef unsigned short halves __attribute__((vector_size(2 * LANES), aligned(4), may_alias));
  each_vector(count, [&](i64 at, auto n) INLINED {
    *(halves*)(pairs + at / 2) = __builtin_convertvector(rounded(load(row + at, n)) >> 16, halves);
  });
}

struct Tile {
  i64 depth;
  const float* a;
  i64 a_step;  // from row to row. A packed strip is [depth, 8] instead
  const float* b;
  float* c;
  i64 c_step;
  i64 width;
  bool adds, has_epilogue;
  Epilogue epilogue;
};

static void store_tile(const Tile& given, const vec (*totals)[TILE_VECTORS], int rows) {
  Tile tile = given;
  each_vector(tile.width, [&](i64 column, auto n) INLINED {
    for (int row = 0; row < rows; row++) {
      i64 at = row * tile.c_step + column;
      vec x = totals[row][column / LANES];
      if (tile.adds) x += load(tile.c + at, n);
      store(tile.c + at, tile.has_epilogue ? tile.epilogue(x, column, at, n) : x, n);
    }
  });
}

template <int ROWS, int VECTORS, bool STRIPS, bool HALF>
void multiply_tile(const Tile& tile) {
  const float *a = tile.a, *b = tile.b;
  float* c = tile.c;
  const i64 a_step = STRIPS ? 1 : tile.a_step, c_step = tile.c_step;
  const i64 ahead = tile.depth < 64 ? 6 * PANEL : 0;  // a shallow tile ends before its own rows of C could arrive
  vec totals[ROWS][VECTORS] = {};
  UNROLL for (int row = 0; row < ROWS; row++) {
    UNROLL for (int at = 0; at < VECTORS * LANES; at += 16) __builtin_prefetch(c + row * c_step + at + ahead);
  }
  _Pragma("GCC unroll 4") for (i64 left = tile.depth; left > 0; left--, a += STRIPS ? 8 : 1, b += PANEL) {
    vec columns[VECTORS];
    UNROLL for (int v = 0; v < VECTORS; v++) columns[v] = load(b + v * LANES);
    UNROLL for (int row = 0; row < ROWS; row++) {
      vec factor = splat(a[row * a_step]);
      UNROLL for (int v = 0; v < VECTORS; v++) totals[row][v] = multiply_add<HALF>(factor, columns[v], totals[row][v]);
    }
  }
  if (tile.width == VECTORS * LANES && !tile.has_epilogue) {
    bool adds = tile.adds;
    UNROLL for (int row = 0; row < ROWS; row++) UNROLL for (int v = 0; v < VECTORS; v++) {
      float* at = c + row * c_step + v * LANES;
      store(at, adds ? totals[row][v] + load(at) : totals[row][v]);
    }
    return;
  }
  vec spilled[ROWS][TILE_VECTORS];
  UNROLL for (int row = 0; row < ROWS; row++) UNROLL for (int v = 0; v < VECTORS; v++) spilled[row][v] = totals[row][v];
  store_tile(tile, spilled, ROWS);
}

using TileFunction = void (*)(const Tile&);

// Half a panel at most takes the narrow function.
template <bool STRIPS, bool HALF, int ROWS = TILE_ROWS>
TileFunction tile_function(i64 rows, bool is_narrow) {
  if constexpr (ROWS > 1)
    if (rows < ROWS) return tile_function<STRIPS, HALF, ROWS - 1>(rows, is_narrow);
  return is_narrow ? multiply_tile<ROWS, TILE_VECTORS / 2, STRIPS, HALF>
                   : multiply_tile<ROWS, TILE_VECTORS, STRIPS, HALF>;
}

// [rows, columns] -> [panels, rows, PANEL], filled up with zeros.
static void pack_panels(Matrix b, i64 rows, i64 columns, float* panels) {
  if (columns % PANEL) clear_run(panels + columns / PANEL * PANEL * rows, rows * PANEL);
  if (b.across != 1) {
    for (i64 left = 0; left < columns; left += PANEL)
      transpose(b.at(0, left), b.across, panels + left * rows, PANEL, min(PANEL, columns - left), rows);
    return;
  }
  for (i64 top = 0; top < rows; top += 8)
    for (i64 left = 0; left < columns; left += PANEL)
      for (i64 row = top; row < min(top + 8, rows); row++) {
        float* target = panels + left * rows + row * PANEL;
        const float* source = b.data + row * b.down + left;
        UNROLL for (int at = 0; at < PANEL; at += 16) __builtin_prefetch(source + 8 * b.down + at);
        if (left + PANEL > columns)
          copy_run(target, source, columns - left);
        else
          UNROLL for (int at = 0; at < PANEL; at += LANES) store(target + at, load(source + at));
      }
}

// A transposed A of up to STRIP rows -> [tiles, DEPTH, 8], with the tiles STRIP_STEP apart
static void pack_strip(const float* a, i64 step, i64 rows, i64 depth, float* strip) {
  for (i64 k = 0; k < depth; k++, a += step, strip += 8) {
    if (rows < STRIP) {
      for (i64 row = 0; row < rows; row += TILE_ROWS)
        store(strip + row / TILE_ROWS * STRIP_STEP, load(a + row, int(min(8, rows - row))));
      continue;
    }
    UNROLL for (int at = 0; at < STRIP; at += 16) __builtin_prefetch(a + 16 * step + at);
    UNROLL for (int tile = 0; tile < STRIP / TILE_ROWS - 1; tile++) * (vec8*)(strip + tile * STRIP_STEP) =
        *(const vec8*)(a + tile * TILE_ROWS);
    __builtin_memcpy(strip + (STRIP / TILE_ROWS - 1) * STRIP_STEP, a + STRIP - TILE_ROWS, 4 * TILE_ROWS);
  }
}

// Fetches into the cache the next rows of A, a little between each two tiles.
struct Prefetch {
  const float* run = nullptr;
  i64 length = 0, step = 0, num_runs = 0, per_call = 0, at = 0;

  Prefetch() = default;
  Prefetch(const float* first, i64 length, i64 step, i64 num_runs, i64 num_calls)
      : run(first), length(length), step(step), num_runs(num_runs) {
    per_call = min(ceil_div(num_runs * ceil_div(length, 16), num_calls), 32);
  }

  INLINE void operator()() {
    for (i64 count = per_call; count && num_runs > 0; count--) {
      __builtin_prefetch(run + at, 0, 2);
      if ((at += 16) >= length) at = 0, run += step, num_runs--;
    }
  }
};

// C = epilogue(A @ B), or with `adds`, epilogue(C + A @ B). C's rows are contiguous.
struct Product {
  i64 rows, columns, depth;
  Matrix a, b;
  float* c;
  i64 c_step;
  bool adds = false, is_half = false;
  Epilogue epilogue = {};
  // Its parts inherit this, so that they add up in the same order whether B is packed or not.
  bool is_thin = rows <= FEW_ROWS && !is_half && !b.is_packed;

  // `left` is a multiple of PANEL.
  Product part(i64 top, i64 bottom, i64 left, i64 right) const {
    Product part = *this;
    part.rows = min(bottom, rows) - top;
    part.columns = min(right, columns) - left;
    part.a.data = a.at(top, 0);
    part.b.data = b.at(0, left);
    part.c += top * c_step + left;
    part.epilogue = epilogue.from(left, top * c_step + left);
    return part;
  }

  bool is_streamed() const { return is_thin && b.across == 1 && columns >= 4 * LANES; }

  // Stores a row of C, from its values before the epilogue.
  void finish_row(i64 row, const float* values) const {
    each_vector(columns, [&](i64 column, auto n) INLINED {
      i64 at = row * c_step + column;
      store(c + at, epilogue(load(values + column, n), column, at, n), n);
    });
  }
};

// The rows `top` to `top + height` of B, which lie in `panels`, `panel_step` apart, against all of A.
template <bool STRIPS, bool HALF>
void multiply_block(const Product& p, i64 top, i64 height, const float* panels, i64 panel_step) {
  alignas(64) float packed_a[STRIP / TILE_ROWS * STRIP_STEP];
  i64 num_panels = ceil_div(p.columns, PANEL);
  bool has_epilogue = top + height == p.depth && !p.epilogue.is_empty();
  Tile tile{HALF ? ceil_div(height, 2) : height, 0, p.a.down, 0, 0, p.c_step, 0, p.adds || top > 0, has_epilogue};
  Prefetch next_a;
  for (i64 row = 0; row < p.rows; row += TILE_ROWS) {
    i64 rows = min(TILE_ROWS, p.rows - row);
    if constexpr (STRIPS) {
      if (row % STRIP == 0) {
        pack_strip(p.a.at(row, top), p.a.across, min(STRIP, p.rows - row), height, packed_a);
        next_a = {p.a.at(row + STRIP, top), STRIP, p.a.across, row + STRIP < p.rows ? height : 0, 8 * num_panels};
      }
      float* own = packed_a + row % STRIP / TILE_ROWS * STRIP_STEP;
      if (HALF) pair_rows(own, height, 8);
      tile.a = own;
    } else {
      tile.a = p.a.at(row, top);
      next_a = {tile.a + TILE_ROWS * p.a.down, height, p.a.down, min(TILE_ROWS, p.rows - row - rows), num_panels};
      if (HALF) {
        for (i64 at = 0; at < rows; at++) pair_columns(tile.a + at * p.a.down, height, packed_a + at * DEPTH);
        tile.a = packed_a, tile.a_step = DEPTH;
      }
    }
    TileFunction multiply = tile_function<STRIPS, HALF>(rows, false);
    for (i64 left = 0; left < p.columns; left += PANEL) {
      tile.b = panels + left / PANEL * panel_step;
      tile.c = p.c + row * p.c_step + left;
      tile.width = min(PANEL, p.columns - left);
      if (has_epilogue) {
        tile.epilogue = p.epilogue.from(left, row * p.c_step + left);
        for (i64 at = 0; tile.epilogue.shortcut && at < rows; at++)
          __builtin_prefetch(tile.epilogue.shortcut + at * p.c_step);
      }
      next_a();
      (tile.width <= PANEL / 2 ? tile_function<STRIPS, HALF>(rows, true) : multiply)(tile);
    }
  }
}

// Adds the product with COUNT rows of B, which are read once and held in registers.
template <int COUNT>
void add_rows(const Product& p, i64 top) {
  const i64 rows = p.rows, b_step = p.b.down, c_step = p.c_step;
  const float* b = p.b.at(top, 0);
  float* c = p.c;
  float factors[FEW_ROWS][COUNT];
  for (i64 row = 0; row < rows; row++)
    for (int k = 0; k < COUNT; k++) factors[row][k] = *p.a.at(row, top + k);
  each_vector(p.columns, [&](i64 column, auto n) INLINED {
    vec values[COUNT];
    UNROLL for (int k = 0; k < COUNT; k++) values[k] = load(b + k * b_step + column, n);
    for (i64 row = 0; row < rows; row++) {
      vec totals[2] = {load(c + row * c_step + column, n), {}};
      UNROLL for (int k = 0; k < COUNT; k++) totals[k % 2] += factors[row][k] * values[k];
      store(c + row * c_step + column, totals[0] + totals[1], n);
    }
  });
}

// For few rows, B streams from memory as it lies, and C stays in the cache.
static void multiply_streaming(const Product& whole) {
  constexpr i64 WIDTH = 4096, STEP = WIDTH + 16;
  alignas(64) float sums[FEW_ROWS * STEP];
  for (i64 left = 0; left < whole.columns; left += WIDTH) {
    Product part = whole.part(0, whole.rows, left, left + WIDTH), p = part;
    p.c = sums, p.c_step = STEP;
    for (i64 row = 0; row < p.rows; row++)
      p.adds ? copy_run(sums + row * STEP, part.c + row * part.c_step, p.columns)
             : clear_run(sums + row * STEP, p.columns);
    i64 top = 0;
    for (; top + 8 <= p.depth; top += 8) add_rows<8>(p, top);
    for (; top < p.depth; top++) add_rows<1>(p, top);
    for (i64 row = 0; row < p.rows; row++) part.finish_row(row, sums + row * STEP);
  }
}

// Likewise for a transposed B: dot products of ROWS rows of A with three columns.
template <int ROWS>
void add_dots(const Product& p, i64 top, i64 left) {
  const float *a = p.a.at(top, 0), *b[3];
  for (int j = 0; j < 3; j++) b[j] = p.b.at(0, min(left + j, p.columns - 1));
  const i64 a_step = p.a.down, ahead = top ? 0 : 3 * p.b.across;
  vec totals[ROWS][3] = {};
  each_vector(p.depth, [&](i64 k, auto n) INLINED {
    vec values[3];
    UNROLL for (int j = 0; j < 3; j++) values[j] = load(b[j] + k, n), __builtin_prefetch(b[j] + k + ahead, 0, 2);
    UNROLL for (int i = 0; i < ROWS; i++) UNROLL for (int j = 0; j < 3; j++) totals[i][j] +=
        load(a + i * a_step + k, n) * values[j];
  });
  UNROLL for (int i = 0; i < ROWS; i++) UNROLL for (int j = 0; j < 3; j++) {
    float* c = p.c + (top + i) * p.c_step + left + j;
    if (left + j < p.columns) *c = sum(totals[i][j]) + (p.adds ? *c : 0);
  }
}

static void multiply_by_dots(const Product& p) {
  constexpr decltype(&add_dots<1>) BY_ROWS[] = {add_dots<1>, add_dots<2>, add_dots<3>, add_dots<4>};
  for (i64 left = 0; left < p.columns; left += 3)
    for (i64 top = 0; top < p.rows; top += 4) BY_ROWS[min(4, p.rows - top) - 1](p, top, left);
  for (i64 row = 0; row < p.rows && !p.epilogue.is_empty(); row++) p.finish_row(row, p.c + row * p.c_step);
}

static void multiply_on_one_thread(const Product& p) {
  if (p.is_streamed()) return multiply_streaming(p);
  if (p.is_thin && p.b.down == 1 && p.a.across == 1 && p.depth >= 4 * LANES) return multiply_by_dots(p);
  bool has_strips = p.a.across != 1;
  alignas(64) float packed[BLOCK];
  i64 padded = round_up(p.columns, PANEL);
  i64 deepest = has_strips || p.is_half ? DEPTH : max(DEPTH, min(BLOCK / padded, padded == PANEL ? BLOCK : 1024));
  i64 height = min(round_up(ceil_div(p.depth, ceil_div(p.depth, deepest)), 16), deepest);
  // In a step of a recurrence, A is small enough to be read again, and half a block leaves it room in the cache.
  i64 block = p.b.is_packed && p.rows <= STEP_ROWS ? BLOCK / 2 : BLOCK;
  i64 width = round_up(ceil_div(padded, ceil_div(padded, max(block / height / PANEL, 1) * PANEL)), PANEL);
  auto multiply = has_strips ? (p.is_half ? multiply_block<true, true> : multiply_block<true, false>)
                             : (p.is_half ? multiply_block<false, true> : multiply_block<false, false>);
  for (i64 left = 0; left < p.columns; left += width) {
    Product part = p.part(0, p.rows, left, left + width);
    i64 num_panels = ceil_div(part.columns, PANEL);
    for (i64 top = 0; top < p.depth; top += height) {
      i64 rows = min(height, p.depth - top);
      if (p.b.is_packed) {
        multiply(part, top, rows, part.b.at(top, 0), p.b.across * PANEL);
        continue;
      }
      pack_panels({part.b.at(top, 0), p.b.down, p.b.across}, rows, part.columns, packed);
      for (i64 panel = 0; p.is_half && panel < num_panels; panel++)
        pair_rows(packed + panel * rows * PANEL, rows, PANEL);
      multiply(part, top, rows, packed, rows * PANEL);
    }
  }
}

struct Cut {
  i64 height, width;
};

// How to cut each of `count` products into tasks. Each task fetches its own A and B, but small ones even out the load.
static Cut best_cut(const Product& p, i64 count) {
  i64 threads = num_threads();
  Cut best{p.rows, round_up(p.columns, PANEL)};
  if (threads == 1 || count * max(p.rows, 8) * p.columns * p.depth < 32 * GRAIN) return best;
  if (p.is_streamed() && count >= threads) return best;
  double least = INFINITE;
  for (i64 across = 1; across <= min(ceil_div(p.columns, PANEL), 16 * threads); across += 1 + across / 8)
    for (i64 rounds = 1; rounds <= 8; rounds *= 2) {
      i64 down = max(1, rounds * threads / (across * count));
      Cut cut{round_up(ceil_div(p.rows, down), TILE_ROWS), round_up(ceil_div(p.columns, across), PANEL)};
      i64 num_tasks = count * ceil_div(p.rows, cut.height) * ceil_div(p.columns, cut.width);
      double each = (cut.height + 20.) * cut.width + 8. * cut.height * ceil_div(cut.width, 256);
      double cost = (each + 30000. / p.depth) * (ceil_div(num_tasks, threads) + 0.1);
      if (cost < least) least = cost, best = cut;
    }
  return best;
}

// `count` products of one shape, on all threads. `nth(index)` gives each.
template <class Nth>
void multiply_all(i64 count, Nth nth) {
  Product first = nth(0);
  Cut cut = best_cut(first, count);
  i64 across = ceil_div(first.columns, cut.width), each = ceil_div(first.rows, cut.height) * across;
  parallel_each(count * each, max(cut.height, 8) * cut.width * first.depth / 16, [&](i64 task) {
    i64 top = task % each / across * cut.height, left = task % across * cut.width;
    multiply_on_one_thread(nth(task / each).part(top, top + cut.height, left, left + cut.width));
  });
}

static void multiply(const Product& p) {
  multiply_all(1, [&](i64) { return p; });
}

// A deep product with a small result, as a weight's gradient often is: each task sums over a part of the depth.
static Status multiply_by_depth(const Product& p, i64 parts) {
  i64 size = p.rows * p.columns;
  Scratch sums(parts * size);
  if (!sums.data) return OUT_OF_MEMORY;
  multiply_all(parts, [&](i64 index) {
    i64 top = p.depth * index / parts, depth = p.depth * (index + 1) / parts - top;
    Matrix a{p.a.at(0, top), p.a.down, p.a.across}, b{p.b.at(top, 0), p.b.down, p.b.across, p.b.is_packed};
    return Product{p.rows, p.columns, depth, a, b, sums.data + index * size, p.columns, false, p.is_half};
  });
  parallel_each(p.rows, p.columns * parts, [&](i64 row) {
    if (!p.adds) clear_run(p.c + row * p.c_step, p.columns);
    for (i64 part = 0; part < parts; part++)
      add_run(p.c + row * p.c_step, sums.data + part * size + row * p.columns, p.columns);
    p.finish_row(row, p.c + row * p.c_step);
  });
  return DONE;
}

// A stack of products, [outer, inner], in the order in which `zoo.kernels.products` lists them.
// A packed B has 0 for both `down` and `across`.
struct Stack {
  i64 outer, inner, rows, columns, depth;
  struct {
    i64 outer, inner, down, across;
  } a, b, c;
};

// The epilogue's channels run on through the inner axis, as those of a convolution's groups do.
KERNEL product(const Stack* s, const float* a, const float* b, float* c, i64 adds, i64 is_half, const float* gain,
               const float* bias, const float* shortcut, i64 has_relu) {
  Epilogue epilogue{gain, bias, shortcut, has_relu};
  auto nth = [&](i64 index) {
    i64 i = index / s->inner, j = index % s->inner, offset = i * s->c.outer + j * s->c.inner;
    Matrix left{a + i * s->a.outer + j * s->a.inner, s->a.down, s->a.across};
    Matrix right{b + i * s->b.outer + j * s->b.inner, s->b.down, s->b.across};
    if (!right.down && !right.across) right = Matrix::packed(right.data, s->depth);
    Epilogue own = epilogue.from(j * s->columns, offset);
    return Product{s->rows, s->columns, s->depth, left, right, c + offset, s->c.down, adds != 0, is_half != 0, own};
  };
  Product first = nth(0);
  i64 count = s->outer * s->inner;
  i64 parts = min(s->depth / max(DEPTH, 2 * max(s->rows, s->columns)), 4 * num_threads());
  if (first.is_streamed())
    parts = min(s->depth * s->columns / BLOCK, min(s->depth / 64, num_threads()));  // B in one piece each
  bool is_deep = count == 1 && parts > 1 && num_threads() > 1 && s->rows * s->columns <= 2 * BLOCK;
  if (is_deep) return multiply_by_depth(first, parts);
  multiply_all(count, nth);
  return DONE;
}

// B, once for many products: [rows, columns] -> [panels, rows, PANEL]
KERNEL pack(const float* b, i64 down, i64 across, i64 rows, i64 columns, float* panels) {
  parallel_each(ceil_div(columns, PANEL), rows * PANEL, [&](i64 panel) {
    i64 left = panel * PANEL;
    pack_panels({b + left * across, down, across}, rows, min(PANEL, columns - left), panels + left * rows);
  });
  return DONE;
}

KERNEL describe(i64* panel_columns) {
  *panel_columns = PANEL;
  return DONE;
}
