// The body of the kernels, included once for each T.
#include "simd.h"
// Each of these builds on those above it.
#include "moves.h"
#include "dense.h"
#include "sparse.h"
#include "lines.h"
#include "compress.h"
#include "links.h"

constexpr Kernels table = {L,
                           sizeof(T),
                           SINGLE ? F32 : F64,
                           load_rows,
                           load_columns,
                           copy,
                           weigh,
                           largest,
                           compress,
                           compress_headed,
                           dots,
                           combine,
                           narrow_products,
                           gather,
                           scatter,
                           pair_products,
                           dot,
                           add_line,
                           dot_entries,
                           add_entries,
                           link,
                           finish_margins,
                           decode,
                           softmax,
                           argmax};
