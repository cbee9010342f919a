// Two register tiles give every dense product. A ragged end is a last vector that overlaps the
// one before it, under a mask, so X is read where it lies and never past its end.

constexpr int TILE_LINES = VECTOR_REGISTERS == 32 ? 6 : 3;

// Spreads the prefetches of a range evenly over a product, so that memory and arithmetic overlap.
// Two streams, one in each half, get more from the memory than one.
struct Prefetcher {
    static constexpr int PAIRS = VECTOR_BYTES / 64 + 1;
    const char* at;
    isize half = 0, step = 0;

    Prefetcher(const void* idle, Ahead ahead, isize calls) : at((const char*)idle) {
        if (!ahead.bytes || !calls) return;
        at = ahead.data, half = ahead.bytes / 2;
        step = least(64, half / (calls * PAIRS) + 1);
    }
    INLINE void fetch() {
        UNROLL for (int k = 0; k < PAIRS; k++, at += step) {
            __builtin_prefetch(at, 0, 2);
            __builtin_prefetch(at + half, 0, 2);
        }
    }
};

template <int M, class S>
INLINE void dots_tile(const T* a, isize lda, const S* b, isize ldb, isize n, isize length, T* c,
                      isize ldc, bool add, Prefetcher& prefetcher) {
    const S* lines[4];
    UNROLL for (int j = 0; j < 4; j++) lines[j] = b + least(j, n - 1) * ldb;
    Vec sums[M][4];
    const isize body = (length - 1) / L * L;
    const Mask fresh = ~first_lanes(body + L - length);
    UNROLL for (int i = 0; i < M; i++) {
        const Vec last = keep(fresh, load(a + i * lda + length - L));
        UNROLL for (int j = 0; j < 4; j++) sums[i][j] =
            last * load_as_vector<S>(lines[j] + length - L);
    }
    Prefetcher ahead = prefetcher;
    for (isize at = 0; at < body; at += L) {
        Vec left[M];
        UNROLL for (int i = 0; i < M; i++) left[i] = in_register(load(a + i * lda + at));
        UNROLL for (int j = 0; j < 4; j++) {
            const Vec right = in_register(load_as_vector<S>(lines[j] + at));
            UNROLL for (int i = 0; i < M; i++) sums[i][j] += left[i] * right;
        }
        ahead.fetch();
    }
    prefetcher = ahead;
    UNROLL for (int i = 0; i < M; i++) {
        Group totals[4 / GROUP];
        sum_four(sums[i], totals);
        T* out = c + i * ldc;
        if (n >= 4) {
            UNROLL for (int g = 0; g < 4 / GROUP; g++) {
                if (add) totals[g] += read<Group>(out + g * GROUP);
                std::memcpy(out + g * GROUP, &totals[g], sizeof(Group));
            }
        } else {
            for (isize j = 0; j < n; j++)
                out[j] = (add ? out[j] : 0) + totals[j / GROUP][j % GROUP];
        }
    }
}

// Calls tile(size, first) over m lines, in tiles of nearly equal size.
template <int Most, class F>
INLINE void for_tiles(isize m, F tile) {
    for (isize first = 0; first < m;) {
        const isize left = m - first;
        const int size = int(left <= Most ? left : left < 2 * Most ? (left + 1) / 2 : Most);
        with_size<Most>(size, [&](auto lines) { tile(lines, first); });
        first += size;
    }
}

template <class S>
void dots_of(const void* left, isize lda, isize m, const void* right, isize ldb, isize n,
             isize length, void* out, isize ldc, bool add, Ahead ahead) {
    const T* a = (const T*)left;
    const S* b = (const S*)right;
    T* c = (T*)out;
    if (length < L) {
        for (isize i = 0; i < m; i++)
            for (isize j = 0; j < n; j++) {
                T total = add ? c[i * ldc + j] : 0;
                for (isize at = 0; at < length; at++) total += a[i * lda + at] * b[j * ldb + at];
                c[i * ldc + j] = total;
            }
        return;
    }
    const isize tiles = (m + TILE_LINES - 1) / TILE_LINES;
    Prefetcher prefetcher(a, ahead, tiles * ((n + 3) / 4) * ((length - 1) / L));
    // A few long lines of a are cut into pieces that fit in the first cache.
    const isize bytes = m * length * isize(sizeof(T));
    const isize pieces = m > TILE_LINES && m <= 16 ? bytes / 17000 + 1 : 1;
    // While a fits in the second cache, each few lines of b meet all of it; otherwise the reverse.
    const isize run = bytes > 160 * 1024 && pieces == 1 ? n : bytes / m / pieces > 1024 ? 4 : 16;
    for (isize piece = 0; piece < pieces; piece++) {
        const isize from = length * piece / pieces / L * L;
        const isize to = piece + 1 == pieces ? length : length * (piece + 1) / pieces / L * L;
        for (isize start = 0; start < n; start += run)
            for_tiles<TILE_LINES>(m, [&](auto lines, isize i) {
                for (isize j = start; j < least(start + run, n); j += 4)
                    dots_tile<lines.value>(a + i * lda + from, lda, b + j * ldb + from, ldb, n - j,
                                           to - from, c + i * ldc + j, ldc, add || piece,
                                           prefetcher);
            });
    }
}

// `length` is above N - 1 vectors; where it is under N, the last one reaches back.
template <int M, int N, class S>
INLINE void combine_tile(const T* a, isize a_row, isize a_depth, const S* b, isize ldb, isize depth,
                         isize length, T* c, isize ldc, T alpha, T beta, Prefetcher& prefetcher) {
    Vec sums[M][N] = {};
    const isize last = least(length, N * L) - L;
    Prefetcher ahead = prefetcher;
    for (isize d = 0; d < depth; d++, a += a_depth, b += ldb) {
        ahead.fetch();
        Vec left[M];
        UNROLL for (int i = 0; i < M; i++) left[i] = splat(a[i * a_row]);
        UNROLL for (int j = 0; j < N; j++) {
            const Vec right = in_register(load_as_vector<S>(b + (j == N - 1 ? last : j * L)));
            UNROLL for (int i = 0; i < M; i++) sums[i][j] += left[i] * right;
        }
    }
    prefetcher = ahead;
    UNROLL for (int i = 0; i < M; i++) UNROLL for (int j = 0; j < N; j++) {
        T* out = c + i * ldc + (j == N - 1 ? last : j * L);
        Vec result = sums[i][j] * alpha;
        if (beta != 0) result += load(out) * beta;
        if (j == N - 1 && last != j * L) result = first_lanes(j * L - last) ? load(out) : result;
        store(out, result);
    }
}

template <class S>
void combine_of(const void* left, isize a_row, isize a_depth, isize m, const void* right, isize ldb,
                isize depth, isize length, void* out, isize ldc, double alpha, double beta,
                Ahead ahead) {
    const T* a = (const T*)left;
    const S* b = (const S*)right;
    T* c = (T*)out;
    if (length < L) {
        for (isize i = 0; i < m; i++)
            for (isize j = 0; j < length; j++) {
                T total = 0;
                for (isize d = 0; d < depth; d++)
                    total += a[i * a_row + d * a_depth] * b[d * ldb + j];
                c[i * ldc + j] = T(alpha) * total + (beta != 0 ? T(beta) * c[i * ldc + j] : 0);
            }
        return;
    }
    const isize tiles = (m + TILE_LINES - 1) / TILE_LINES;
    Prefetcher prefetcher(a, ahead, tiles * depth * ((length + 4 * L - 1) / (4 * L)));
    for (isize j = 0; j < length; j += 4 * L)
        with_size<4>(int(least(4, (length - j + L - 1) / L)), [&](auto vectors) {
            for_tiles<TILE_LINES>(m, [&](auto lines, isize i) {
                combine_tile<decltype(lines)::value, decltype(vectors)::value>(
                    a + i * a_row, a_row, a_depth, b + j, ldb, depth, length - j, c + i * ldc + j,
                    ldc, T(alpha), T(beta), prefetcher);
            });
        });
}

constexpr auto dots = dots_of<T>;
constexpr auto combine = combine_of<T>;
// Narrower numbers are widened in registers.
constexpr Products narrow_products[] = {{dots_of<uint8_t>, combine_of<uint8_t>},
                                        {dots_of<float>, combine_of<float>}};
