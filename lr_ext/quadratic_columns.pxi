# The exact Hessian, never formed: each use walks a column of X.

cdef struct Column:
    isize count, line
    const int32_t* rows
    const double* scaled
    const double* weighed
    double mean
    bint is_intercept


cdef class ColumnQuadratic(Quadratic):
    """Column j of X has the float64 `values` from `pointers[j]` on, in the int32 `rows`, or in all
    rows if there are none. Unknown `c * columns + j` is its coefficient for class c.

    `scales` are the roots of a binary classifier's curvature, and the state is then the margins
    times those. For a softmax they are the roots of the row weights, and the state has a line for
    each class and a last one for the mean under the `probabilities`.

    A binary classifier's sparse columns are centred if there is room for their `means`, which frees
    them from the intercept, the last column. Two more numbers of the state then hold the sum of
    the unknowns times their means, and the intercept.
    """

    cdef Column* columns
    cdef isize mean_line, ends_at
    cdef double mass

    def __init__(self, values, rows, const int64_t[::1] pointers, live, scales, probabilities,
                 means, Workers workers):
        cdef isize classes = 1 if probabilities is None else len(probabilities), n = len(scales)
        cdef isize width = pointers.shape[0] - 1, i, j, e, row, total = 0
        self.mean_line = classes * n if classes > 1 else 0
        self.ends_at = 0 if means is None else n
        self.allocate(live, self.mean_line + n + 2)
        self.arrays.append(rows)
        self.columns = <Column*>self.numbers(self.size * sizeof(Column) // 8)
        for i in range(self.size if classes > 1 else 0):
            j = self.live[i] % width
            total += pointers[j + 1] - pointers[j]
        cdef double* scaled = self.numbers(pointers[width])
        cdef double* weighed = self.numbers(total)
        cdef const int32_t* all_rows = <int32_t*>address(rows)
        cdef const double* cells = <double*>address(values)
        cdef const double* roots = <double*>address(scales)
        cdef const double* shares = <double*>address(probabilities)
        cdef double* found_means = <double*>address(means)
        cdef double value, share, square
        self.mass = self.k.dot(roots, roots, n) + 1e-290
        cdef Column* column
        with nogil:
            for i in range(self.size):
                if workers.should_stop():
                    break
                j, column, square = self.live[i] % width, self.columns + i, 0
                column.count, column.line = pointers[j + 1] - pointers[j], self.live[i] // width * n
                column.rows = all_rows + pointers[j] if all_rows != NULL else NULL
                column.scaled, column.weighed = scaled + pointers[j], weighed
                for e in range(column.count):
                    row = column.rows[e] if all_rows != NULL else e
                    value = scaled[pointers[j] + e] = cells[pointers[j] + e] * roots[row]
                    if classes > 1:
                        share = shares[column.line + row]
                        weighed[e] = value * share
                        # The state's own rounding is about this large.
                        square += value * value * share * (1 + 1e-15 - share)
                if classes > 1:
                    weighed += column.count
                else:
                    square = self.k.dot(column.scaled, column.scaled, column.count)
                column.mean, column.is_intercept = 0, found_means != NULL and j == width - 1
                if found_means != NULL and not column.is_intercept:
                    found_means[j] = column.mean = self.dot_column(roots, column,
                                                                   column.scaled) / self.mass
                    # What is left of a constant column is rounding.
                    square = max(square - self.mass * column.mean * column.mean, 1e-12 * square)
                self.diagonal[i] = square
        workers.raise_if_stopped()

    cdef void add(self, double* state, isize i, double amount) noexcept nogil:
        cdef const Column* column = self.columns + i
        if column.is_intercept:
            state[self.ends_at + 1] += amount
            return
        if self.ends_at:
            state[self.ends_at] += amount * column.mean
        self.add_column(state + column.line, column, column.scaled, amount)
        if self.mean_line:
            self.add_column(state + self.mean_line, column, column.weighed, amount)

    cdef double dot(self, const double* state, isize i) noexcept nogil:
        cdef const Column* column = self.columns + i
        if column.is_intercept:
            return self.mass * state[self.ends_at + 1]
        if not self.mean_line:
            return (self.dot_column(state, column, column.scaled)
                    - self.mass * column.mean * state[self.ends_at])
        return (self.dot_column(state + column.line, column, column.weighed)
                - self.dot_column(state + self.mean_line, column, column.weighed))

    cdef inline void add_column(self, double* line, const Column* column, const double* values,
                                double amount) noexcept nogil:
        if column.rows == NULL:
            self.k.add_line(line, amount, values, column.count)
        else:
            self.k.add_entries(line, amount, values, column.rows, column.count)

    cdef inline double dot_column(self, const double* line, const Column* column,
                                  const double* values) noexcept nogil:
        if column.rows == NULL:
            return self.k.dot(line, values, column.count)
        return self.k.dot_entries(line, values, column.rows, column.count)
