// One line against another, for coordinate descent.

double dot(const void* left, const void* right, isize length) {
    const T *a = (const T*)left, *b = (const T*)right;
    Vec sums[4] = {};
    isize i = 0;
    for (; i + 4 * L <= length; i += 4 * L)
        UNROLL for (int u = 0; u < 4; u++) sums[u] += load(a + i + u * L) * load(b + i + u * L);
    for (; i + L <= length; i += L) sums[0] += load(a + i) * load(b + i);
    T total = sum((sums[0] + sums[1]) + (sums[2] + sums[3]));
    for (; i < length; i++) total += a[i] * b[i];
    return total;
}

void add_line(void* to, double factor, const void* from, isize length) {
    T* __restrict a = (T*)to;
    const T* __restrict b = (const T*)from;
    _Pragma("GCC unroll 2") for (isize i = 0; i < length; i++) a[i] += T(factor) * b[i];
}

double dot_entries(const void* line, const void* values, const int32_t* indices, isize count) {
    T total;
    gather_row<T, 1, false>(indices, (const T*)values, count, (const T*)line, 1, &total, false);
    return total;
}

void add_entries(void* to, double factor, const void* from, const int32_t* indices, isize count) {
    T* line = (T*)to;
    const T* values = (const T*)from;
    isize e = 0;
    for (; e + 4 <= count; e += 4) {
        const Four<int32_t> four(indices + e);
        UNROLL for (int u = 0; u < 4; u++) line[four[u]] += T(factor) * values[e + u];
    }
    for (; e < count; e++) line[indices[e]] += T(factor) * values[e];
}
