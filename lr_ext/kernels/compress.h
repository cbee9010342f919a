// From dense lines to the entries of sparse rows.

// Calls take(column) for each of the other columns that is off its centre, and prefetches `ahead`.
template <bool Centred, class F>
INLINE void for_non_zeros(const T* line, isize length, const Selection& chosen, const char* ahead,
                          isize cell_bytes, F take) {
    constexpr int SPAN = 8 * sizeof(Word);
    const Bits lane_bits = (Bits)ints_of([](int lane) { return 1 << lane; });
    for (isize start = 0; start < length; start += SPAN) {
        Bits marks{}, bits = lane_bits;
        for (isize j = start; j < least(start + SPAN, length); j += L, bits <<= L) {
            const Vec center = Centred ? load((const T*)chosen.center + j) : Vec{};
            marks |= (Bits)(load(line + j) != center) & bits;
            __builtin_prefetch(ahead + j * cell_bytes, 0, 2);
        }
        Word non_zeros = 0;
        UNROLL for (int lane = 0; lane < L; lane++) non_zeros |= marks[lane];
        non_zeros &= Word(chosen.others[start / 64] >> start % 64);
        for (; non_zeros; non_zeros &= non_zeros - 1) take(start + __builtin_ctzll(non_zeros));
    }
}

isize compress(const void* cells, isize length, const Selection* chosen, uint16_t* indices,
               void* stored, const char* ahead) {
    const T* line = (const T*)cells;
    if (chosen->runs) return compress_runs(line, length, indices, (T*)stored);
    isize count = 0;
    with_stored_type(chosen->type, [&](auto cell) {
        auto* values = (decltype(cell)*)stored;
        for_non_zeros<false>(line, length, *chosen, ahead, sizeof cell, [&](isize j) {
            indices[count] = uint16_t(j);
            values[count++] = decltype(cell)(line[j]);
        });
    });
    return count;
}

template <class V>
isize compress_headed_as(const T* lines, isize ld, isize count, isize length,
                         const Selection chosen, const GroupEnd end, Ahead ahead) {
    V *head = (V*)end.head + end.row, *values = (V*)end.values;
    isize entries = 0, rounded = 0;
    for (isize i = 0; i < count; i++) {
        const T* line = lines + i * ld;
        auto narrowed = [&](isize j) {
            const T value = line[j] - ((const T*)chosen.center)[j];
            if constexpr (!std::is_same_v<V, T>) rounded += T(V(value)) != value;
            return V(value);
        };
        for (isize j = 0; j < chosen.head; j++)
            head[j * GROUP_ROWS + i] = narrowed(chosen.head_columns[j]);
        const char* later = ahead.data + i * ahead.bytes;
        for_non_zeros<true>(line, length, chosen, later, sizeof(T), [&](isize j) {
            end.indices[entries] = uint16_t(j);
            end.rows[entries] = uint8_t(end.row + i);
            values[entries++] = narrowed(j);
        });
    }
    return rounded ? -1 : entries;
}

isize compress_headed(const void* lines, isize ld, isize count, isize length,
                      const Selection* chosen, GroupEnd end, Ahead ahead) {
    auto run = chosen->type == F32 ? compress_headed_as<float> : compress_headed_as<T>;
    return run((const T*)lines, ld, count, length, *chosen, end, ahead);
}
