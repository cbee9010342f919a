// From a dense line to the entries of a sparse row.

template <class V>
isize compress_as(const T* line, isize length, const Selection chosen, uint16_t* indices, V* values,
                  const char* ahead) {
    constexpr int SPAN = 8 * sizeof(Word);
    const Bits lane_bits = (Bits)ints_of([](int lane) { return 1 << lane; });
    isize count = 0;
    for (; count < chosen.head; count++) {
        // A column past the end pads the head.
        const isize j = chosen.head_columns[count];
        indices[count] = uint16_t(j < length ? j : 0);
        values[count] = j < length ? V(line[j]) : 0;
    }
    for (isize start = 0; start < length; start += SPAN) {
        Bits marks{}, bits = lane_bits;
        for (isize j = start; j < least(start + SPAN, length); j += L, bits <<= L) {
            marks |= (Bits)(load(line + j) != 0) & bits;
            __builtin_prefetch(ahead + j * sizeof(V), 0, 2);
        }
        Word non_zeros = 0;
        UNROLL for (int lane = 0; lane < L; lane++) non_zeros |= marks[lane];
        non_zeros &= Word(chosen.others[start / 64] >> start % 64);
        for (; non_zeros; non_zeros &= non_zeros - 1, count++) {
            const isize j = start + __builtin_ctzll(non_zeros);
            indices[count] = uint16_t(j);
            values[count] = V(line[j]);
        }
    }
    return count;
}

isize compress(const void* line, isize length, const Selection* chosen, uint16_t* indices,
               void* values, const char* ahead) {
    if (chosen->runs) return compress_runs((const T*)line, length, indices, (T*)values);
    isize count = 0;
    with_stored_type(chosen->type, [&](auto cell) {
        count =
            compress_as((const T*)line, length, *chosen, indices, (decltype(cell)*)values, ahead);
    });
    return count;
}
