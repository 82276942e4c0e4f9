// The CPU's kernels, as one library. zoo/kernels/native.py calls each function that is marked KERNEL.
//
// Their arguments are pointers, `i64` or `double`, and they return a `Status`. Sizes and strides count floats.
// Maps are channels-last. No result depends on which thread takes which task, so a run repeats bit for bit.
#include "copies.h"
#include "grouped.h"
#include "lstm.h"
#include "norms.h"
#include "pointwise.h"
#include "product.h"
#include "resampling.h"
#include "rows.h"
#include "softmax.h"
#include "sparse.h"
#include "unfold.h"
#include "updates.h"
#include "winograd.h"
