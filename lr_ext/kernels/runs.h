// One-column products for matrices whose non-zeros cluster, as the strokes of an image do. An
// entry is a run of four cells, so each costs one vector operation in place of four scalar ones.
// A row has an even number of runs.

typedef T Run __attribute__((vector_size(RUN * sizeof(T))));

isize compress_runs(const T* line, isize length, uint16_t* indices, T* values) {
    isize count = 0;
    for (isize j = 0; j < length; j += RUN) {
        // A ragged last run reaches back, with zeros where it overlaps.
        const isize start = least(j, length - RUN);
        Run cells = read<Run>(line + start);
        for (isize lane = 0; lane < j - start; lane++) cells[lane] = 0;
        indices[count] = uint16_t(start);
        write(values + count * RUN, cells);
        const auto filled = cells != 0;
        count += ((filled[0] | filled[1]) | (filled[2] | filled[3])) & 1;
    }
    return count;
}

// Calls visit(i, pairs) for each row, where pairs(f) hands f the runs, two at a time with their
// columns. Meanwhile one half of the next block is fetched, in two streams.
template <class F>
INLINE void for_runs(const Rows x, isize first, isize count, int half, F visit) {
    const uint16_t* indices = (const uint16_t*)x.indices;
    const T* values = (const T*)x.values;
    const isize next = x.stops[stored_row(&x, first + count - 1)];
    const isize bytes = entries_ahead(x, first, count) * isize(sizeof(Run));
    const char* ahead = (const char*)(values + next * RUN) + half * bytes / 4;
    for (isize i = 0; i < count; i++) {
        const isize row = stored_row(&x, first + i), stop = x.stops[row];
        visit(i, [&](auto pair) {
            for (isize e = x.starts[row]; e < stop; e += 2, ahead += sizeof(Run) / 2) {
                __builtin_prefetch(ahead, 0, 2);
                __builtin_prefetch(ahead + bytes / 2, 0, 2);
                pair(indices[e], values + e * RUN, indices[e + 1], values + (e + 1) * RUN);
            }
        });
    }
}

void gather_runs(const Rows* x, isize first, isize count, const T* b, T* out) {
    for_runs(*x, first, count, 0, [&](isize i, auto pairs) {
        Run even{}, odd{};
        pairs([&](isize j, const T* run, isize k, const T* other) {
            even += read<Run>(run) * read<Run>(b + j);
            odd += read<Run>(other) * read<Run>(b + k);
        });
        even += odd;
        out[i] = (even[0] + even[1]) + (even[2] + even[3]);
    });
}

void scatter_runs(const Rows* x, isize first, isize count, const T* d, T* out) {
    for_runs(*x, first, count, 1, [&](isize i, auto pairs) {
        const T residual = d[i];
        pairs([&](isize j, const T* run, isize k, const T* other) {
            write(out + j, read<Run>(out + j) + read<Run>(run) * residual);
            write(out + k, read<Run>(out + k) + read<Run>(other) * residual);
        });
    });
}
