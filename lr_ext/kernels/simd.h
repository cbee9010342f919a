// Vectors of T, with exp and log1p.

constexpr int L = VECTOR_BYTES / sizeof(T);
constexpr bool SINGLE = sizeof(T) == 4;
constexpr int MANTISSA = SINGLE ? 23 : 52;
using Word = std::conditional_t<SINGLE, uint32_t, uint64_t>;
typedef T Vec __attribute__((vector_size(VECTOR_BYTES)));
typedef Word Bits __attribute__((vector_size(VECTOR_BYTES)));
using Mask = decltype(Vec{} < Vec{});
using Int = std::make_signed_t<Word>;
using Lanes = std::make_integer_sequence<int, L>;

template <class V, class E, class F, int... I>
INLINE V from_lanes(F lane, std::integer_sequence<int, I...>) {
    return V{E(lane(I))...};
}
template <class F>
INLINE Vec vec_of(F lane) {
    return from_lanes<Vec, T>(lane, Lanes{});
}
template <class F>
INLINE Mask ints_of(F lane) {
    return from_lanes<Mask, Int>(lane, Lanes{});
}

INLINE Vec splat(T x) { return x - Vec{}; }
INLINE Vec load(const T* from) { return read<Vec>(from); }
INLINE void store(T* to, Vec v) { std::memcpy(to, &v, sizeof v); }
INLINE Vec keep(Mask where, Vec v) { return (Vec)(where & (Mask)v); }
INLINE Vec larger(Vec a, Vec b) { return a > b ? a : b; }
INLINE Vec minus_abs(Vec v) { return (Vec)((Bits)v | (Bits)splat(T(-0.0))); }
INLINE Mask first_lanes(isize count) {
    return vec_of([](int i) { return i; }) < splat(T(count));
}
INLINE isize whole_vectors(isize count) { return (count + L - 1) / L * L; }

// Compilers widen bytes and floats poorly, so x86 gets its one instruction by name.
template <class S>
INLINE Vec load_as_vector(const void* from) {
    if constexpr (std::is_same_v<S, T>) return read<Vec>(from);
#if VECTOR_BYTES == 32
    else if constexpr (std::is_same_v<S, uint8_t> && SINGLE)
        return (Vec)_mm256_cvtepi32_ps(
            _mm256_cvtepu8_epi32(_mm_set_epi64x(0, read<int64_t>(from))));
    else if constexpr (std::is_same_v<S, uint8_t>)
        return (Vec)_mm256_cvtepi32_pd(_mm_cvtepu8_epi32(_mm_cvtsi32_si128(read<int32_t>(from))));
    else if constexpr (std::is_same_v<S, float>) return (Vec)_mm256_cvtps_pd(read<__m128>(from));
#elif VECTOR_BYTES == 64
    else if constexpr (std::is_same_v<S, uint8_t> && SINGLE)
        return (Vec)_mm512_cvtepi32_ps(_mm512_cvtepu8_epi32(read<__m128i>(from)));
    else if constexpr (std::is_same_v<S, uint8_t>)
        return (Vec)_mm512_cvtepi32_pd(
            _mm256_cvtepu8_epi32(_mm_set_epi64x(0, read<int64_t>(from))));
    else if constexpr (std::is_same_v<S, float>) return (Vec)_mm512_cvtps_pd(read<__m256>(from));
#endif
    else return vec_of([&](int lane) { return read<S>((const S*)from + lane); });
}

INLINE void store_first(T* to, Vec v, isize count) {
    if (count >= L) return store(to, v);
    for (isize i = 0; i < count; i++) to[i] = v[i];
}

// Shuffles stay within 128-bit groups, where they are cheap on every instruction set.
constexpr int GROUP = 16 / sizeof(T);
typedef T Group __attribute__((vector_size(16)));

template <class Pattern, int... I>
INLINE Vec shuffle(Vec a, Vec b, std::integer_sequence<int, I...>) {
#ifdef __clang__
    return __builtin_shufflevector(a, b, Pattern::at(I)...);
#else
    return __builtin_shuffle(a, b, Mask{Pattern::at(I)...});
#endif
}
template <int Lane>
struct Repeat {
    static constexpr int at(int i) { return i / GROUP * GROUP + Lane; }
};
template <int Parity>
struct Alternate {
    static constexpr int at(int i) {
        return i / GROUP * GROUP + 2 * i % GROUP + Parity + (i % GROUP < GROUP / 2 ? 0 : L);
    }
};
INLINE Vec add_pairs(Vec a, Vec b) {
    return shuffle<Alternate<0>>(a, b, Lanes{}) + shuffle<Alternate<1>>(a, b, Lanes{});
}
INLINE Group add_groups(Vec v) {
    Group groups[L / GROUP];
    std::memcpy(groups, &v, sizeof v);
    for (int g = 1; g < L / GROUP; g++) groups[0] += groups[g];
    return groups[0];
}
INLINE T sum(Vec v) {
    Group group = add_groups(v);
    T total = 0;
    for (int i = 0; i < GROUP; i++) total += group[i];
    return total;
}

// The sums of four vectors at once, which costs far less than four separate sums.
INLINE void sum_four(const Vec (&v)[4], Group (&sums)[4 / GROUP]) {
    Vec low = add_pairs(v[0], v[1]), high = add_pairs(v[2], v[3]);
    sums[0] = add_groups(SINGLE ? add_pairs(low, high) : low);
    if constexpr (!SINGLE) sums[4 / GROUP - 1] = add_groups(high);
}

// Even and odd terms form two chains, which halves the latency of Horner's rule.
template <int Terms>
INLINE Vec polynomial(Vec x, const double* coefficients) {
    static_assert(Terms % 2 == 0);
    Vec square = x * x;
    Vec even = splat(T(coefficients[Terms - 2])), odd = splat(T(coefficients[Terms - 1]));
    UNROLL for (int i = Terms - 4; i >= 0; i -= 2) {
        even = even * square + T(coefficients[i]);
        odd = odd * square + T(coefficients[i + 1]);
    }
    return odd * x + even;
}

// exp(x) for x <= 0. Results near the subnormals, which are slow to multiply, become zero.
INLINE Vec exp_negative(Vec x) {
    static constexpr double inverse_factorials[] = {
        1. / 2,     1. / 6,      1. / 24,      1. / 120,      1. / 720,       1. / 5040,
        1. / 40320, 1. / 362880, 1. / 3628800, 1. / 39916800, 1. / 479001600, 1. / 6227020800};
    constexpr T rounder = T(Word(3) << (MANTISSA - 1));
    constexpr T ln2_high = SINGLE ? 0.693359375 : 6.93147180369123816490e-01;
    constexpr T ln2_low = SINGLE ? -2.12194440e-4 : 1.90821492927058770002e-10;
    Vec rounded = x * T(1.4426950408889634) + rounder;
    Vec n = rounded - rounder;
    Vec r = (x - n * ln2_high) - n * ln2_low;
    Vec power = (Vec)(((Bits)rounded << MANTISSA) + (Bits)splat(1));
    Vec series = (polynomial<SINGLE ? 6 : 12>(r, inverse_factorials) * (r * r) + r) + T(1);
    return keep(~(x < splat(SINGLE ? -70 : -690)), series * power);
}

// log(1 + x) for x >= 0, as k log 2 + 2 atanh(s) with |s| < 0.172.
INLINE Vec log_one_plus(Vec x) {
    static constexpr double atanh_series[] = {2.,      2. / 3,  2. / 5,  2. / 7,  2. / 9,
                                              2. / 11, 2. / 13, 2. / 15, 2. / 17, 2. / 19};
    constexpr T unit = T(Word(1) << MANTISSA);
    Bits exponent = (Bits)((x + T(1)) * T(1.4142135623730951)) >> MANTISSA;
    Vec power = (Vec)(exponent << MANTISSA);
    Vec k = (Vec)(exponent | (Bits)splat(unit)) - (unit + (SINGLE ? 127 : 1023));
    Vec s = (x - (power - T(1))) / (x + (power + T(1)));
    return s * polynomial<SINGLE ? 6 : 10>(s * s, atanh_series) + k * T(0.6931471805599453);
}
