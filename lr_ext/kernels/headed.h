// One-column products for packed tables, a group of rows at a time. The columns that are seldom
// zero form the head, which is multiplied as vectors along the rows. The other entries each name
// their row, so that no branch depends on a row's length.

template <class V>
struct Headed {
    const Rows x;
    const isize group;
    const V* head = (const V*)x.head_values + group * x.head * GROUP_ROWS;
    const isize start = x.starts[group], entries = x.stops[group] - start;
    const V* values = (const V*)x.values + start;
    const uint16_t* columns = (const uint16_t*)x.indices + start;
    const uint8_t* rows = x.entry_rows + start;

    template <class N>
    INLINE N power(N value) const {
        return x.squared ? value * value : value;
    }
    INLINE Vec cells(isize j, isize i) const {
        return load_as_vector<V>(head + j * GROUP_ROWS + i);
    }
    INLINE void prefetch_next(isize j, isize i) const {
        __builtin_prefetch(head + (x.head + j) * GROUP_ROWS + i, 0, 2);
    }
    // Threads took turns to store their groups' entries, so the hardware cannot foresee them.
    INLINE void prefetch_next_entries() const {
        for (isize e = x.starts[group + 1]; e < x.stops[group + 1] + 8; e += 8) {
            __builtin_prefetch((const V*)x.values + e, 0, 2);
            __builtin_prefetch((const uint16_t*)x.indices + e, 0, 2);
            __builtin_prefetch(x.entry_rows + e, 0, 2);
        }
    }

    void gather(const T* b, isize ldb, T* out) const {
        prefetch_next_entries();
        for (isize i = 0; i < GROUP_ROWS; i += 5 * L) {
            Vec sums[5] = {};
            for (isize j = 0; j < x.head; j++) {
                const T weight = b[x.head_columns[j] * ldb];
                // A search for rare columns need not read the head.
                if (x.squared && weight == 0) continue;
                UNROLL for (int u = 0; u < 5; u++) sums[u] += power(cells(j, i + u * L)) * weight;
            }
            UNROLL for (int u = 0; u < 5; u++) store(out + i + u * L, sums[u]);
        }
        for (isize e = 0; e < entries; e++)
            out[rows[e]] += power(T(values[e])) * b[columns[e] * ldb];
    }

    void scatter(const T* d, T* out) const {
        for (isize j = 0; j < x.head; j++) {
            Vec sums[3] = {};
            for (isize i = 0; i < GROUP_ROWS; i += 3 * L) UNROLL for (int u = 0; u < 3; u++) {
                    prefetch_next(j, i + u * L);
                    sums[u] += power(cells(j, i + u * L)) * load(d + i + u * L);
                }
            out[x.head_columns[j]] += sum(sums[0] + sums[1] + sums[2]);
        }
        // Neighbours often share a column, and would each wait for the other's sum. So the first
        // columns get four sums each.
        constexpr isize FEW = 128;
        alignas(64) T sums[4][FEW] = {};
        for (isize e = 0; e < entries; e++)
            (columns[e] < FEW ? sums[rows[e] % 4] : out)[columns[e]] +=
                power(T(values[e])) * d[rows[e]];
        for (isize j = 0; j < least(FEW, x.width); j++)
            out[j] += (sums[0][j] + sums[1][j]) + (sums[2][j] + sums[3][j]);
    }

    // Diagonal terms are halved, as the result is added to its transpose.
    void pair_products(isize count, const T* weights, T* h, isize side, T* weighed) const {
        prefetch_next_entries();
        T* ones = h + (side - 1) * side;
        Vec mass{};
        for (isize i = 0; i < count; i += L)
            mass += keep(first_lanes(count - i), load(weights + i));
        ones[side - 1] += sum(mass) / 2;
        for (isize j = 0; j < x.head; j++) {
            Vec total{};
            for (isize i = 0; i < GROUP_ROWS; i += L) {
                const Vec scaled = cells(j, i) * load(weights + i);
                prefetch_next(j, i);
                store(weighed + j * GROUP_ROWS + i, scaled);
                total += scaled;
            }
            ones[x.head_columns[j]] += sum(total);
        }
        for (isize top = 0; top < x.head; top += TILE_LINES) {
            T own[TILE_LINES * LONGEST_HEAD];
            const isize height = least(TILE_LINES, x.head - top), width = x.head - top;
            dots_of<V>(weighed + top * GROUP_ROWS, GROUP_ROWS, height, head + top * GROUP_ROWS,
                       GROUP_ROWS, width, GROUP_ROWS, own, width, false, {});
            for (isize a = 0; a < height; a++)
                for (isize b = a; b < width; b++)
                    h[x.head_columns[top + a] * side + x.head_columns[top + b]] +=
                        own[a * width + b] / (a == b ? 2 : 1);
        }
        for (isize e = 0; e < entries; e++) {
            const isize row = rows[e];
            const T value = T(values[e]), scaled = value * weights[row];
            T* line = h + columns[e] * side;
            line[side - 1] += scaled;
            line[columns[e]] += scaled * value / 2;
            for (isize j = 0; j < x.head; j++)
                line[x.head_columns[j]] += value * weighed[j * GROUP_ROWS + row];
            for (isize before = e - 1; before >= 0 && rows[before] == row; before--)
                line[columns[before]] += scaled * T(values[before]);
        }
    }
};

template <class F>
INLINE void with_group(const Rows* x, isize first, F run) {
    if (x->type == F32) run(Headed<float>{*x, first / GROUP_ROWS});
    else run(Headed<T>{*x, first / GROUP_ROWS});
}
