# The exact Hessian, never formed: each use walks a column of X.

cdef class ColumnQuadratic(Quadratic):
    """Column j of X has the float64 `values` from `pointers[j]` on, in the int32 `rows`, or in all
    rows if there are none. Unknown `c * columns + j` is its coefficient for class c.

    `scales` are the roots of a binary classifier's curvature, and the state is then the margins
    times those. For a softmax they are the roots of the row weights, and the state has a line for
    each class and a last one for the mean under the `probabilities`.
    """

    cdef object given
    cdef const int64_t* pointers
    cdef const int32_t* rows
    cdef isize columns, n
    cdef double* mean_weights
    cdef double* scaled
    cdef isize* starts

    def __init__(self, values, rows, pointers, live, scales, probabilities):
        cdef isize classes = 1 if probabilities is None else len(probabilities)
        cdef isize at, i, j, e, row, total = 0
        self.given, self.columns, self.n = (rows, pointers), len(pointers) - 1, len(scales)
        self.pointers, self.rows = <int64_t*>address(pointers), <int32_t*>address(rows)
        self.allocate(classes * self.columns, len(live), (classes + (classes > 1)) * self.n)
        memcpy(self.live, address(live), sizeof(isize) * self.n_live)
        self.starts = <isize*>self.numbers(self.size)
        for at in range(self.n_live):
            j = self.live[at] % self.columns
            self.starts[self.live[at]] = total - self.pointers[j]
            total += self.pointers[j + 1] - self.pointers[j]
        self.scaled = self.numbers(self.pointers[self.columns])
        if classes > 1:
            self.mean_weights = self.numbers(total)
        cdef const double* cells = <double*>address(values)
        cdef const double* roots = <double*>address(scales)
        cdef const double* shares = <double*>address(probabilities)
        cdef double value, share, square
        with nogil:
            for at in range(self.n_live):
                i, square = self.live[at], 0
                j = i % self.columns
                for e in range(self.pointers[j], self.pointers[j + 1]):
                    row = self.rows[e] if self.rows != NULL else e - self.pointers[j]
                    value = self.scaled[e] = cells[e] * roots[row]
                    if classes > 1:
                        share = shares[i // self.columns * self.n + row]
                        self.mean_weights[self.starts[i] + e] = value * share
                        # The state's own rounding is about this large.
                        square += value * value * share * (1 + 1e-15 - share)
                    else:
                        square += value * value
                self.diagonal[i] = square

    cdef void add(self, double* state, isize i, double amount) noexcept nogil:
        cdef isize j = i % self.columns
        self.add_column(state + i // self.columns * self.n, j, self.scaled, amount)
        if self.mean_weights != NULL:
            self.add_column(state + self.state_size - self.n, j,
                            self.mean_weights + self.starts[i], amount)

    cdef double dot(self, const double* state, isize i) noexcept nogil:
        cdef isize j = i % self.columns
        if self.mean_weights == NULL:
            return self.dot_column(state, j, self.scaled)
        cdef const double* values = self.mean_weights + self.starts[i]
        return (self.dot_column(state + i // self.columns * self.n, j, values)
                - self.dot_column(state + self.state_size - self.n, j, values))

    cdef inline void add_column(self, double* line, isize j, const double* values,
                                double amount) noexcept nogil:
        cdef isize first = self.pointers[j], count = self.pointers[j + 1] - first
        if self.rows == NULL:
            self.k.add_line(line, amount, values + first, count)
        else:
            self.k.add_entries(line, amount, values + first, self.rows + first, count)

    cdef inline double dot_column(self, const double* line, isize j,
                                  const double* values) noexcept nogil:
        cdef isize first = self.pointers[j], count = self.pointers[j + 1] - first
        if self.rows == NULL:
            return self.k.dot(line, values + first, count)
        return self.k.dot_entries(line, values + first, self.rows + first, count)
