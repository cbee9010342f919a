// From margins to losses, residuals and probabilities. Vectors run along the rows, so no lane is
// wasted whatever the number of classes.

INLINE void store_result(const Link& link, void* results, isize k, isize i, Vec v, isize count) {
    if (results) store_first((T*)results + k * link.stored_stride + i, v, count - i);
}

// Without weights, the logarithms of many rows are one logarithm of a product.
enum Summing { NO_LOSS, BY_TERMS, BY_PRODUCT };

template <Loss loss, Summing summing>
void link_binary(const Link link, T* z, isize ld, isize count, const T* weights,
                 const Int* labels) {
    for (isize k = 0; k < link.columns; k++, z += ld) {
        const int8_t* code = link.code + k * link.classes;
        const T bias = T(link.bias[k]),
                factor = link.column_factors ? T(link.column_factors[k]) : 1;
        // A code word that fits in a lane is looked up by a shift, a longer one lane by lane.
        const bool fits = link.classes <= 32;
        Word positives = 0, negatives = 0;
        for (isize c = 0; fits && c < link.classes; c++) {
            positives |= Word(code[c] > 0) << c;
            negatives |= Word(code[c] < 0) << c;
        }
        Vec losses{}, residuals{}, product_minus_one{};
        for (isize i = 0; i < count; i += L) {
            Mask positive, negative;
            if (fits) {
                const Bits bit = (Bits{} + 1) << read<Bits>(labels + i);
                positive = (bit & positives) != 0, negative = (bit & negatives) != 0;
            } else {
                const Mask signs = ints_of([&](int lane) { return code[labels[i + lane]]; });
                positive = signs > 0, negative = signs < 0;
            }
            const Vec weight = keep(positive | negative, load(weights + i));
            const Vec margin = load(z + i) + bias, against = positive ? -margin : margin;
            const Vec e = exp_negative(minus_abs(margin)), likelier = T(1) / (e + T(1));
            const Vec error = against > 0 ? likelier : e * likelier;
            const Vec slope = e * likelier * likelier;
            Vec residual = (positive ? -error : error) * weight;
            if constexpr (loss == SQUARED) residual *= slope;
            if constexpr (summing == BY_PRODUCT) {
                product_minus_one += weight * e * (product_minus_one + T(1));
                losses += weight * keep(against > 0, against);
                if (i % (64 * L) == 63 * L || i + L >= count)
                    losses += log_one_plus(product_minus_one), product_minus_one = Vec{};
            }
            if constexpr (summing == BY_TERMS)
                losses += weight * (loss == SQUARED ? error * error / T(2)
                                                    : log_one_plus(e) + keep(against > 0, against));
            residual *= factor;
            residuals += residual;
            store(z + i, residual);
            store_result(link, link.curvature, k, i, slope * weight, count);
        }
        if (summing != NO_LOSS) link.losses[k] += sum(losses);
        link.residual_sums[k] += sum(residuals);
    }
}

INLINE void row_maxima(const T* z, isize ld, isize columns, isize count, const double* bias,
                       T* top) {
    for (isize k = 0; k < columns; k++) {
        const T shift = bias ? T(bias[k]) : 0;
        for (isize i = 0; i < count; i += L) {
            const Vec margin = load(z + k * ld + i) + shift;
            store(top + i, k ? larger(margin, load(top + i)) : margin);
        }
    }
}

// The other classes are summed apart from the row's own, so that a confident row's tiny loss and
// residual do not come from subtracting numbers near 1.
void link_softmax(const Link link, T* z, isize ld, isize count, const T* weights, const Int* labels,
                  T* work) {
    T *top = work, *others = work + ld, *own = work + 2 * ld;
    row_maxima(z, ld, link.columns, count, link.bias, top);
    for (isize i = 0; i < count; i += L) store(others + i, Vec{}), store(own + i, Vec{});
    for (isize k = 0; k < link.columns; k++) {
        const T bias = T(link.bias[k]);
        for (isize i = 0; i < count; i += L) {
            const Mask is_own = read<Mask>(labels + i) == Int(k);
            const Vec below = (load(z + k * ld + i) + bias) - load(top + i),
                      e = exp_negative(below);
            store(z + k * ld + i, e);
            store(others + i, load(others + i) + keep(~is_own, e));
            store(own + i, load(own + i) + keep(is_own, below));
        }
    }
    T* inverse = top;
    Vec losses{};
    for (isize i = 0; i < count; i += L) {
        const Vec excess = larger(Vec{}, load(others + i) + (exp_negative(load(own + i)) - T(1)));
        if (link.losses) losses += load(weights + i) * (log_one_plus(excess) - load(own + i));
        store(inverse + i, T(1) / (excess + T(1)));
        store(others + i, load(others + i) * load(inverse + i));
    }
    if (link.losses) link.losses[0] += sum(losses);
    for (isize k = 0; k < link.columns; k++) {
        const T factor = link.column_factors ? T(link.column_factors[k]) : 1;
        Vec residuals{};
        for (isize i = 0; i < count; i += L) {
            const Mask is_own = read<Mask>(labels + i) == Int(k);
            const Vec p = load(z + k * ld + i) * load(inverse + i), weight = load(weights + i);
            const Vec residual = (is_own ? -load(others + i) : p) * weight * factor;
            residuals += residual;
            store(z + k * ld + i, residual);
            store_result(link, link.probabilities, k, i, p, count);
            store_result(link, link.curvature, k, i,
                         weight * p * (is_own ? load(others + i) : T(1) - p), count);
        }
        link.residual_sums[k] += sum(residuals);
    }
}

void link(const Link* link, void* margins, isize ld, isize count, void* work) {
    T *z = (T*)margins, *weights = (T*)work;
    Int* labels = (Int*)(weights + ld);
    const isize last = whole_vectors(count) - L;
    const Mask valid = first_lanes(count - last);
    store(weights + last, Vec{});
    write(labels + last, Mask{});
    for (isize i = 0; i < count; i++) labels[i] = link->labels[i];
    if (link->row_weights)
        for (isize i = 0; i < count; i++) weights[i] = T(link->row_weights[i]);
    else
        for (isize i = 0; i < count; i++) weights[i] = 1;
    if (count % L)
        for (isize k = 0; k < link->columns; k++)
            store(z + k * ld + last, keep(valid, load(z + k * ld + last)));

    if (link->loss == SOFTMAX)
        return link_softmax(*link, z, ld, count, weights, labels, weights + 2 * ld);
    auto run =
        link->row_weights ? link_binary<LOGISTIC, BY_TERMS> : link_binary<LOGISTIC, BY_PRODUCT>;
    if (!link->losses) run = link_binary<LOGISTIC, NO_LOSS>;
    if (link->loss == SQUARED)
        run = link->losses ? link_binary<SQUARED, BY_TERMS> : link_binary<SQUARED, NO_LOSS>;
    run(*link, z, ld, count, weights, labels);
}

bool finish_margins(void* margins, isize ld, isize columns, isize count, const double* bias) {
    Vec zero_if_finite{};
    for (isize k = 0; k < columns; k++)
        for (isize i = 0; i < count; i += L) {
            T* at = (T*)margins + k * ld + i;
            const Vec margin = keep(first_lanes(count - i), load(at) + T(bias[k]));
            zero_if_finite += margin * T(0);
            store(at, margin);
        }
    return sum(zero_if_finite) == 0;
}

// A vote adds log(2 sigmoid(sign * z)); the factor 2 makes an abstention count as a coin toss.
void decode(const void* margins, isize ld, isize count, const Vote* votes, isize vote_count,
            void* out, isize classes, void* work) {
    T *scores = (T*)out, *shared = (T*)work;
    std::memset(scores, 0, classes * ld * sizeof(T));
    for (const Vote* vote = votes; vote < votes + vote_count; vote++) {
        const T* z = (const T*)margins + vote->column * ld;
        if (vote == votes || vote->column != vote[-1].column)
            for (isize i = 0; i < count; i += L)
                store(shared + i,
                      T(0.6931471805599453) - log_one_plus(exp_negative(minus_abs(load(z + i)))));
        T* score = scores + vote->label * ld;
        for (isize i = 0; i < count; i += L) {
            const Vec agreement = load(z + i) * T(vote->sign);
            store(score + i, load(score + i) + (load(shared + i) + keep(agreement < 0, agreement)));
        }
    }
}

void softmax(void* margins, isize ld, isize columns, isize count, bool logarithm, void* work) {
    // Terms equal to 1 are counted apart, to keep the digits of a log-probability near zero.
    T *z = (T*)margins, *top = (T*)work, *small = top + ld, *ones = top + 2 * ld;
    row_maxima(z, ld, columns, count, nullptr, top);
    for (isize i = 0; i < count; i += L) store(small + i, Vec{}), store(ones + i, splat(-1));
    for (T* line = z; line < z + columns * ld; line += ld)
        for (isize i = 0; i < count; i += L) {
            const Vec below = load(line + i) - load(top + i), e = exp_negative(below);
            store(small + i, load(small + i) + keep(below < 0, e));
            store(ones + i, load(ones + i) + keep(below == 0, e));
            store(line + i, logarithm ? below : e);
        }
    for (isize i = 0; i < count; i += L) {
        const Vec excess = load(small + i) + load(ones + i);
        store(top + i, logarithm ? log_one_plus(excess) : T(1) / (excess + T(1)));
    }
    for (T* line = z; line < z + columns * ld; line += ld)
        for (isize i = 0; i < count; i += L)
            store(line + i,
                  logarithm ? load(line + i) - load(top + i) : load(line + i) * load(top + i));
}

void argmax(const void* margins, isize ld, isize columns, isize count, int64_t* out) {
    for (isize i = 0; i < count; i += L) {
        const T* z = (const T*)margins + i;
        Vec top = load(z);
        Mask best{};
        for (isize k = 1; k < columns; k++) {
            best = load(z + k * ld) > top ? Mask{} + Int(k) : best;
            top = larger(load(z + k * ld), top);
        }
        for (isize lane = 0; lane < least(L, count - i); lane++) out[i + lane] = best[lane];
    }
}
