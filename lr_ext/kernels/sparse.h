// Products with sparse rows. Vectors run along the model's columns; one column is plain numbers.

constexpr int SPARSE_VECTORS = 6;

INLINE Vec in_all_lanes(Vec, T x) { return splat(x); }
INLINE T in_all_lanes(T, T x) { return x; }

// Four values, each in all lanes. One load and four shuffles leave the load ports to the model.
template <class Unit, class V>
INLINE void spread_four(const V* values, Unit (&out)[4]) {
    if constexpr (SINGLE && VECTOR_BYTES > 16 && sizeof(V) == 1 && std::is_same_v<Unit, Vec>) {
        const Mask shifts = ints_of([](int i) { return i % 4 * 8; });
        const Mask bytes = ((Mask{} + read<int32_t>(values)) >> shifts) & 255;
        const Vec four = __builtin_convertvector(bytes, Vec);
        out[0] = shuffle<Repeat<0>>(four, four, Lanes{});
        out[1] = shuffle<Repeat<1>>(four, four, Lanes{});
        out[2] = shuffle<Repeat<2 % GROUP>>(four, four, Lanes{});
        out[3] = shuffle<Repeat<3 % GROUP>>(four, four, Lanes{});
    } else {
        UNROLL for (int u = 0; u < 4; u++) out[u] = in_all_lanes(Unit{}, as_number<T>(values[u]));
    }
}

// Four indices from as few loads as they fit in.
template <class I>
struct Four {
    uint64_t words[sizeof(I) / 2];

    INLINE explicit Four(const I* indices) { std::memcpy(words, indices, sizeof words); }
    INLINE isize operator[](int u) const {
        constexpr int PER_WORD = 8 / sizeof(I);
        static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);
        return std::make_unsigned_t<I>(words[u / PER_WORD] >> (u % PER_WORD * 8 * sizeof(I)));
    }
};

// Picked rows lie far apart, where the hardware cannot foresee them.
template <class I, class V>
INLINE void prefetch_picked(const Rows& x, const I* indices, const V* values, isize i, isize stop) {
    if (!x.picks) return;
    const isize far = x.picks[least(i + 12, stop - 1)],
                near = x.starts[x.picks[least(i + 6, stop - 1)]];
    __builtin_prefetch(x.starts + far);
    __builtin_prefetch(x.stops + far);
    __builtin_prefetch(indices + near);
    UNROLL for (int line = 0; line < 3; line++)
        __builtin_prefetch((const char*)(values + near) + 64 * line);
}

// The next block's entries most likely follow this one's.
INLINE isize entries_ahead(const Rows& x, isize first, isize count) {
    return x.picks ? 0 : x.stops[first + count - 1] - x.starts[first];
}

// With one column, pairs of entries fill a small vector, which halves the loads of the values.
template <class I>
INLINE double dot_row(const I* indices, const double* values, isize count, const double* b) {
    typedef double Pair __attribute__((vector_size(16)));
    Pair low{}, high{}, later_low{}, later_high{};
    auto take = [&](isize e, Pair& first, Pair& second) {
        const Four<I> four(indices + e);
        first += read<Pair>(values + e) * Pair{b[four[0]], b[four[1]]};
        second += read<Pair>(values + e + 2) * Pair{b[four[2]], b[four[3]]};
    };
    isize e = 0;
    for (; e + 8 <= count; e += 8) take(e, low, high), take(e + 4, later_low, later_high);
    if (count & 4) take(e, low, high), e += 4;
    if (count & 2) later_low += read<Pair>(values + e) * Pair{b[indices[e]], b[indices[e + 1]]};
    const Pair total = (low + high) + (later_low + later_high);
    return total[0] + total[1] + (count & 1 ? values[count - 1] * b[indices[count - 1]] : 0);
}

template <class Unit, int N, bool Squared, class I, class V>
INLINE void gather_row(const I* indices, const V* values, isize count, const T* b, isize ldb,
                       T* out, bool add) {
    constexpr int CHAINS = N <= 2 ? 4 : N <= 4 ? 2 : 1, STEP = sizeof(Unit) / sizeof(T);
    if constexpr (std::is_same_v<Unit, double> && std::is_same_v<V, double> && !Squared)
        if (ldb == 1 && !add) return write(out, dot_row(indices, values, count, (const double*)b));
    Unit sums[CHAINS][N] = {};
    auto take = [&](int chain, isize index, Unit x) {
        const T* line = b + index * ldb;
        if (Squared) x *= x;
        UNROLL for (int v = 0; v < N; v++) sums[chain][v] += x * read<Unit>(line + v * STEP);
    };
    isize e = 0;
    for (; e + 4 <= count; e += 4) {
        Unit x[4];
        spread_four(values + e, x);
        const Four<I> four(indices + e);
        UNROLL for (int u = 0; u < 4; u++) take(u % CHAINS, four[u], x[u]);
    }
    for (; e < count; e++) take(0, indices[e], in_all_lanes(Unit{}, as_number<T>(values[e])));
    UNROLL for (int v = 0; v < N; v++) {
        UNROLL for (int chain = 1; chain < CHAINS; chain++) sums[0][v] += sums[chain][v];
        if (add) sums[0][v] += read<Unit>(out + v * STEP);
        write(out + v * STEP, sums[0][v]);
    }
}

template <class Unit, int N>
INLINE void add_multiple(T* line, T x, const Unit (&d)[N]) {
    UNROLL for (int v = 0; v < N; v++) {
        T* at = line + v * (sizeof(Unit) / sizeof(T));
        write(at, Unit(read<Unit>(at) + x * d[v]));
    }
}

// Calls rows(unit, N, indices, values, first column) for each group of the model's columns.
template <class F>
INLINE void for_groups(const Rows* x, isize width, F rows) {
    with_stored_type(x->type, [&](auto value) {
        auto typed = [&](auto* indices) {
            const auto* values = (const decltype(value)*)x->values;
            if (width == 1) return rows(T{}, std::integral_constant<int, 1>{}, indices, values, 0);
            for_tiles<SPARSE_VECTORS>(width / L, [&](auto vectors, isize first) {
                rows(Vec{}, vectors, indices, values, first * L);
            });
        };
        if (x->index_type == U16) typed((const uint16_t*)x->indices);
        else typed((const int32_t*)x->indices);
    });
}

template <class Unit, int N, class I, class V>
NOINLINE void gather_rows(const Rows x, const I* indices, const V* values, isize first, isize count,
                          const T* b, isize ldb, isize width, T* out, bool add) {
    auto run = [&](auto squared, auto stride) {
        for (isize i = 0; i < count; i++) {
            prefetch_picked(x, indices, values, first + i, first + count);
            const isize row = stored_row(&x, first + i), start = x.starts[row];
            gather_row<Unit, N, squared.value>(indices + start, values + start,
                                               x.stops[row] - start, b, stride, out + i * width,
                                               add);
        }
    };
    // A constant stride turns the index's multiplication into an address mode or a shift.
    constexpr isize TIGHT = N * sizeof(Unit) / sizeof(T);
    if (x.squared) run(std::true_type{}, ldb);
    else if (N <= 2 && ldb == TIGHT) run(std::false_type{}, std::integral_constant<isize, TIGHT>{});
    else run(std::false_type{}, ldb);
}

template <class Unit, int N, class I, class V>
NOINLINE void scatter_rows(const Rows x, const I* indices, const V* values, isize first,
                           isize count, const T* d, isize width, T* out) {
    if (std::is_same_v<Unit, T>) width = 1;
    const isize ahead = entries_ahead(x, first, count);
    for (isize i = 0; i < count; i++) {
        const isize row = stored_row(&x, first + i), stop = x.stops[row];
        Unit residuals[N];
        UNROLL for (int v = 0; v < N; v++) residuals[v] = read<Unit>(d + i * width + v * L);
        isize e = x.starts[row];
        __builtin_prefetch(indices + e + ahead, 0, 2);
        for (; e + 4 <= stop && !x.squared; e += 4) {
            const Four<I> four(indices + e);
            __builtin_prefetch(values + e + ahead, 0, 2);
            UNROLL for (int u = 0; u < 4; u++)
                add_multiple(out + four[u] * width, as_number<T>(values[e + u]), residuals);
        }
        for (; e < stop; e++) {
            const T value = as_number<T>(values[e]);
            add_multiple(out + indices[e] * width, x.squared ? value * value : value, residuals);
        }
    }
}

// Halving the diagonal terms keeps the result right for unsorted and repeated indices.
template <class Unit, int N, class I, class V>
NOINLINE void pair_rows(const Rows x, const I* indices, const V* values, isize first, isize count,
                        const T* weights, isize width, T* h, isize side) {
    if (std::is_same_v<Unit, T>) width = 1;
    constexpr int AT_ONCE = N == 1 ? 4 : N <= 3 ? 2 : 1;
    T* ones = h + (side - 1) * side * width;
    for (isize i = 0; i < count; i++) {
        const isize row = stored_row(&x, first + i), start = x.starts[row];
        const isize stop = x.stops[row];
        prefetch_picked(x, indices, values, first + i, first + count);
        Unit w[N];
        UNROLL for (int v = 0; v < N; v++) w[v] = read<Unit>(weights + i * width + v * L);
        add_multiple(ones + (side - 1) * width, T(0.5), w);
        // Several entries share one walk over those before them.
        auto pair_up = [&](auto size, isize a) {
            constexpr int A = size.value;
            Unit scaled[A][N];
            T* lines[A];
            UNROLL for (int u = 0; u < A; u++) {
                const T value = as_number<T>(values[a + u]);
                lines[u] = h + indices[a + u] * side * width;
                UNROLL for (int v = 0; v < N; v++) scaled[u][v] = w[v] * value;
                add_multiple(ones + indices[a + u] * width, value, w);
            }
            for (isize e = start; e < a; e++) {
                const isize at = indices[e] * width;
                const T value = as_number<T>(values[e]);
                UNROLL for (int u = 0; u < A; u++) add_multiple(lines[u] + at, value, scaled[u]);
            }
            UNROLL for (int e = 0; e < A; e++) {
                const isize at = indices[a + e] * width;
                const T value = as_number<T>(values[a + e]);
                UNROLL for (int u = e; u < A; u++)
                    add_multiple(lines[u] + at, u == e ? value / 2 : value, scaled[u]);
            }
        };
        isize a = start;
        for (; (stop - a) % AT_ONCE; a++) pair_up(std::integral_constant<int, 1>{}, a);
        for (; a < stop; a += AT_ONCE) pair_up(std::integral_constant<int, AT_ONCE>{}, a);
    }
}

#include "headed.h"
#include "runs.h"

void gather(const Rows* x, isize first, isize count, const void* b, isize ldb, isize width,
            void* out, bool add) {
    if (x->runs) return gather_runs(x, first, count, (const T*)b, (T*)out);
    if (x->entry_rows)
        return with_group(x, first, [&](auto group) { group.gather((const T*)b, ldb, (T*)out); });
    for_groups(x, width, [&](auto unit, auto vectors, auto* indices, auto* values, isize k) {
        gather_rows<decltype(unit), vectors.value>(*x, indices, values, first, count,
                                                   (const T*)b + k, ldb, width, (T*)out + k, add);
    });
}

void scatter(const Rows* x, isize first, isize count, const void* d, isize width, void* out) {
    if (x->runs) return scatter_runs(x, first, count, (const T*)d, (T*)out);
    if (x->entry_rows)
        return with_group(x, first, [&](auto group) { group.scatter((const T*)d, (T*)out); });
    for_groups(x, width, [&](auto unit, auto vectors, auto* indices, auto* values, isize k) {
        scatter_rows<decltype(unit), vectors.value>(*x, indices, values, first, count,
                                                    (const T*)d + k, width, (T*)out + k);
    });
}

void pair_products(const Rows* x, isize first, isize count, const void* weights, isize width,
                   void* h, isize side, void* work) {
    if (x->entry_rows)
        return with_group(x, first, [&](auto group) {
            group.pair_products(count, (const T*)weights, (T*)h, side, (T*)work);
        });
    for_groups(x, width, [&](auto unit, auto vectors, auto* indices, auto* values, isize k) {
        pair_rows<decltype(unit), vectors.value>(*x, indices, values, first, count,
                                                 (const T*)weights + k, width, (T*)h + k, side);
    });
}
