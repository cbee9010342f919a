// One-column products for packed tables. The columns that are seldom zero head every row, so they
// are multiplied as vectors, and only the rest go entry by entry.

struct Headed {
    const Rows x;
    const T* values = (const T*)x.values;
    const uint16_t* indices = (const uint16_t*)x.indices;
    const uint16_t* head_columns = indices + x.starts[0];

    static bool serves(const Rows* x, isize width) {
        return x->head && x->head % L == 0 && width == 1 && x->type == (SINGLE ? F32 : F64);
    }
    INLINE T power(T value) const { return x.squared ? value * value : value; }
    INLINE Vec power(Vec value) const { return x.squared ? value * value : value; }

    void gather(isize first, isize count, const T* b, isize ldb, T* out) const {
        alignas(64) T weights[LONGEST_HEAD];
        for (isize j = 0; j < x.head; j++) weights[j] = b[head_columns[j] * ldb];
        for (isize i = 0; i < count; i++) {
            prefetch_picked(x, indices, values, first + i, first + count);
            const isize row = stored_row(&x, first + i), start = x.starts[row];
            Vec products{};
            for (isize j = 0; j < x.head; j += L)
                products += power(load(values + start + j)) * load(weights + j);
            T total = sum(products);
            for (isize e = start + x.head; e < x.stops[row]; e++)
                total += power(values[e]) * b[indices[e] * ldb];
            out[i] = total;
        }
    }

    void scatter(isize first, isize count, const T* d, T* out) const {
        alignas(64) T sums[LONGEST_HEAD] = {};
        const isize ahead = entries_ahead(x, first, count);
        for (isize i = 0; i < count; i++) {
            const isize row = stored_row(&x, first + i), start = x.starts[row], stop = x.stops[row];
            const T residual = d[i];
            __builtin_prefetch(indices + start + ahead, 0, 2);
            for (isize j = 0; j < x.head; j += L) {
                __builtin_prefetch(values + start + j + ahead, 0, 2);
                store(sums + j, load(sums + j) + power(load(values + start + j)) * residual);
            }
            for (isize e = start + x.head; e < stop; e++)
                out[indices[e]] += power(values[e]) * residual;
        }
        for (isize j = 0; j < x.head; j++) out[head_columns[j]] += sums[j];
    }

    // The head's products with each column go to `work`, and its own to a small dense matrix.
    void pair_with_head(isize first, isize count, const T* weights, T* h, isize side,
                        T* work) const {
        constexpr isize RUN = 32;
        const isize head = x.head;
        alignas(64) T own[LONGEST_HEAD * LONGEST_HEAD], plain[RUN * LONGEST_HEAD],
            weighed[RUN * LONGEST_HEAD];
        T* ones = work + (side - 1) * head;
        std::memset(work, 0, side * head * sizeof(T));
        for (isize done = 0; done < count; done += RUN) {
            const isize run = least(RUN, count - done);
            for (isize i = 0; i < run; i++) {
                prefetch_picked(x, indices, values, first + done + i, first + count);
                const isize row = stored_row(&x, first + done + i), start = x.starts[row];
                const isize stop = x.stops[row];
                for (isize j = 0; j < head; j += L) {
                    const Vec cells = load(values + start + j), scaled = cells * weights[done + i];
                    store(plain + i * head + j, cells);
                    store(weighed + i * head + j, scaled);
                    store(ones + j, load(ones + j) + scaled);
                    for (isize e = start + head; e < stop; e++) {
                        T* line = work + indices[e] * head + j;
                        store(line, load(line) + scaled * values[e]);
                    }
                }
            }
            combine(weighed, 1, head, head, plain, head, run, head, own, head, 0.5, done > 0, {});
        }
        for (isize j = 0; j < head; j++) {
            T* line = h + head_columns[j] * side;
            for (isize other = 0; other < side; other++) line[other] += work[other * head + j];
            for (isize other = 0; other < head; other++)
                line[head_columns[other]] += own[j * head + other];
        }
    }
};
