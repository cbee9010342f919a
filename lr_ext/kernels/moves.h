// Moving numbers between storage, scratch and precisions.

// X is centred in float64 unless both it and T are narrower: a timestamp must not be rounded first.
template <class S>
struct Reader {
    static constexpr bool NARROW = SINGLE && (sizeof(S) == 1 || std::is_same_v<S, float>);
    using Wide = std::conditional_t<NARROW, float, double>;
    const Wide *center, *scale;

    explicit Reader(const Rows* x) {
        if constexpr (NARROW) center = x->center32, scale = x->scale32;
        else center = x->center64, scale = x->scale64;
    }
    static INLINE T value(const char* cell, Wide center, Wide scale) {
        return T((Wide(read<S>(cell)) - center) * scale);
    }
};

INLINE const char* row_start(const Rows* x, isize i) {
    return x->values + stored_row(x, i) * x->row_stride;
}

INLINE void square_lines(T* lines, isize ld, isize count, isize length) {
    for (T* line = lines; line < lines + count * ld; line += ld)
        for (isize j = 0; j < length; j += L) store(line + j, load(line + j) * load(line + j));
}

// Contiguous rows, four at a time: as many streams get more from the memory than one.
template <class S>
void load_by_vectors(const Rows* x, isize first, isize count, isize columns, T* out, isize ld) {
    const Reader<S> reader(x);
    const bool transformed = x->transformed, picked = x->picks;
    for (isize i = 0; i < count; i += 4) {
        const char *rows[4], *later[4];
        T* lines[4];
        UNROLL for (int r = 0; r < 4; r++) {
            rows[r] = row_start(x, first + least(i + r, count - 1));
            later[r] = row_start(x, first + least(i + r + 4, count - 1));
            lines[r] = out + least(i + r, count - 1) * ld;
            store(lines[r] + whole_vectors(columns) - L, Vec{});
        }
        // The last vector overlaps the one before it.
        for (isize at = 0; at < columns; at += L) {
            const isize j = least(at, columns - L);
            UNROLL for (int r = 0; r < 4; r++) {
                Vec cells = load_as_vector<S>(rows[r] + j * sizeof(S));
                if (picked && j * sizeof(S) < 2048) __builtin_prefetch(later[r] + j * sizeof(S));
                if (transformed)
                    cells = (cells - read<Vec>(reader.center + j)) * read<Vec>(reader.scale + j);
                store(lines[r] + j, cells);
            }
        }
    }
}

// Any strides. A vector's worth of columns goes down all the rows, which suits storage by column.
template <class S>
void load_by_cells(const Rows* x, isize first, isize count, isize columns, T* out, isize ld) {
    const Reader<S> reader(x);
    const isize step = x->column_stride;
    for (isize j = 0; j < columns; j += L)
        for (isize i = 0; i < count; i++) {
            const char* row = row_start(x, first + i);
            store(out + i * ld + j, vec_of([&](int lane) {
                      const isize at = j + lane;
                      if (at >= columns) return T(0);
                      return reader.value(row + at * step, reader.center[at], reader.scale[at]);
                  }));
        }
}

template <class S>
void load_rows_of(const Rows* x, isize first, isize count, isize columns, T* out, isize ld) {
    const bool wide_enough = Reader<S>::NARROW || !SINGLE;
    if (x->column_stride != sizeof(S) || columns < L || !wide_enough)
        load_by_cells<S>(x, first, count, columns, out, ld);
    else load_by_vectors<S>(x, first, count, columns, out, ld);
    if (x->squared) square_lines(out, ld, count, columns);
}

template <class S>
void load_columns_of(const Rows* x, isize first, isize count, isize columns, T* out, isize ld) {
    const Reader<S> reader(x);
    const isize step = x->column_stride;
    if (!x->picks && x->row_stride == sizeof(S)) {
        for (isize j = 0; j < columns; j++) {
            const char* __restrict column = row_start(x, first) + j * step;
            T* __restrict line = out + j * ld;
            const auto center = reader.center[j], scale = reader.scale[j];
            store(line + whole_vectors(count) - L, Vec{});
            for (isize i = 0; i < count; i++)
                line[i] = reader.value(column + i * sizeof(S), center, scale);
        }
    } else {
        using Wide = typename Reader<S>::Wide;
        typedef Wide Cells __attribute__((vector_size(L * sizeof(Wide))));
        for (isize i = 0; i < count; i += L) {
            const char* rows[L];
            for (int lane = 0; lane < L; lane++)
                rows[lane] = row_start(x, first + least(i + lane, count - 1));
            const Mask valid = first_lanes(count - i);
            for (isize j = 0; j < columns; j++) {
                Cells cells{};
                UNROLL for (int lane = 0; lane < L; lane++) cells[lane] =
                    Wide(read<S>(rows[lane] + j * step));
                cells = (cells - reader.center[j]) * reader.scale[j];
                store(out + j * ld + i, keep(valid, __builtin_convertvector(cells, Vec)));
            }
        }
    }
    if (x->squared) square_lines(out, ld, columns, count);
}

void load_rows(const Rows* x, isize first, isize count, isize columns, void* out, isize ld) {
    with_type(x->type, [&](auto cell) {
        load_rows_of<decltype(cell)>(x, first, count, columns, (T*)out, ld);
    });
}

void load_columns(const Rows* x, isize first, isize count, isize columns, void* out, isize ld) {
    with_type(x->type, [&](auto cell) {
        load_columns_of<decltype(cell)>(x, first, count, columns, (T*)out, ld);
    });
}

template <class To, class From, bool Add>
void copy_as(View to, View from, isize rows, isize columns) {
    // Runs of columns keep the lines of a transposed operand in the cache.
    const bool contiguous = to.column_stride == sizeof(To) && from.column_stride == sizeof(From);
    const isize run = contiguous ? columns : 128;
    for (isize start = 0; start < columns; start += run) {
        const isize stop = least(start + run, columns);
        for (isize i = 0; i < rows; i++) {
            char* __restrict out = to.data + i * to.row_stride;
            const char* __restrict in = from.data + i * from.row_stride;
            auto move = [&](isize out_step, isize in_step) {
                for (isize j = start; j < stop; j++) {
                    To* cell = (To*)(out + j * out_step);
                    *cell = (Add ? *cell : To(-0.0)) + To(read<From>(in + j * in_step));
                }
            };
            if (contiguous) move(sizeof(To), sizeof(From));
            else move(to.column_stride, from.column_stride);
        }
    }
}

void copy(View to, View from, isize rows, isize columns, bool add) {
    auto runs_down = [](View view) { return view.row_stride == (view.type == F32 ? 4 : 8); };
    if (rows >= 8 && (columns < 8 || (runs_down(to) && runs_down(from)))) {
        std::swap(rows, columns);
        std::swap(to.row_stride, to.column_stride);
        std::swap(from.row_stride, from.column_stride);
    }
    auto run = [&](auto out, auto in) {
        if (add) copy_as<decltype(out), decltype(in), true>(to, from, rows, columns);
        else copy_as<decltype(out), decltype(in), false>(to, from, rows, columns);
    };
    if (to.type == F32) from.type == F32 ? run(0.f, 0.f) : run(0.f, 0.);
    else from.type == F32 ? run(0., 0.f) : run(0., 0.);
}

void weigh(const void* lines, isize ld, isize count, const void* factors, isize length, void* out) {
    for (isize at = 0; at < count * ld; at += ld)
        for (isize j = 0; j < length; j += L)
            store((T*)out + at + j, load((const T*)lines + at + j) * load((const T*)factors + j));
}

double largest(const void* lines, isize ld, isize count, isize length) {
    Vec top{};
    T result = 0;
    for (isize i = 0; i < count; i++) {
        const T* line = (const T*)lines + i * ld;
        for (isize j = 0; length < L && j < length; j++)
            top = larger(top, -minus_abs(splat(line[j])));
        auto size = [&](isize j) { return -minus_abs(load(line + least(j, length - L))); };
        for (isize j = 0; length >= L && j < length; j += 4 * L)
            top = larger(top, larger(larger(size(j), size(j + L)),
                                     larger(size(j + 2 * L), size(j + 3 * L))));
    }
    for (int lane = 0; lane < L; lane++) result = top[lane] > result ? top[lane] : result;
    return result;
}
