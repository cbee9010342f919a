# A Cholesky factor, A = U.T @ U, made in place. NumPy's would widen float32, refuse dependent
# columns and ignore Ctrl-C, and it comes with no triangular solve.

cdef isize PANEL = 48, PROBES = 8


cdef class Cholesky(Job):
    """Factors the upper triangle of a contiguous matrix.

    A column whose pivot falls under `threshold` times its diagonal depends on those before it.
    It is left out: its entry of every solution is zero, and so is its `inverse_pivots`. With
    `lift`, its pivot is raised to that limit instead, so that a solver can still move along it.

    A short column that is the difference of long ones has a pivot made of their rounding. With
    `of_terms`, for float64, the limit is a share of all their squared lengths instead.
    """

    cdef const Kernels* k
    cdef object matrix
    cdef char* u
    cdef isize side, top, parts
    cdef readonly object inverse_pivots
    # The least pivot as a share of its diagonal; zero if a column was left out.
    cdef readonly double least_share
    cdef double* inverses
    # Random vectors, scaled by the columns' lengths, that are eliminated along with the matrix.
    # Their mean square at a column estimates the squared lengths of the terms of its pivot.
    cdef double* probes

    def __init__(self, matrix, double threshold, Workers workers, bint lift=False,
                 bint of_terms=False):
        cdef View view = view_of(matrix)
        cdef isize side = len(matrix), top = 0
        self.matrix, self.u, self.side, self.least_share = matrix, view.data, side, 1
        self.k = kernels_for(view.type == F32)
        self.inverse_pivots = empty(side)
        self.inverses = <double*>address(self.inverse_pivots)
        # The diagonal waits here, each entry until its pivot is known.
        self.k.copy(make_view(self.inverses, 0, 1, F64), make_view(self.u, 0, side + 1, view.type),
                    1, side, False)
        probes = random_probes(self.inverses, side) if of_terms else None
        self.probes = <double*>address(probes)
        while top < side:
            if top:
                self.top = top
                self.parts = workers.threads_for(<double>PANEL * top * (side - top) / self.k.lanes)
                workers.run(self, self.parts, self.parts)
            with nogil:
                if self.k.size == 4:
                    factor_panel(self, <float*>self.u, top, threshold, lift)
                else:
                    factor_panel(self, <double*>self.u, top, threshold, lift)
            top += PANEL
        self.workers = None

    cdef void task(self, isize part, int thread) noexcept nogil:
        """Subtracts all finished rows from a share of the next panel."""
        cdef isize side = self.side, top = self.top, size = self.k.size, row
        cdef isize first = top + share(side - top, part, self.parts, 64)
        cdef isize stop = top + share(side - top, part + 1, self.parts, 64)
        for row in range(0, top, 144):
            if self.workers.should_stop():
                return
            self.k.combine(self.u + (row * side + top) * size, 1, side, min(PANEL, side - top),
                           self.u + (row * side + first) * size, side, min(144, top - row),
                           stop - first, self.u + (top * side + first) * size, side, -1, 1, NOTHING)

    cpdef solve(self, vectors, bint half=False):
        """Overwrites a float64 vector, or each column of a matrix, with A⁻¹ times it; or for
        `half` the way, with U⁻ᵀ times it."""
        cdef View given = transposed(view_of(vectors))
        cdef isize count = vectors.size // self.side
        buffer = empty(count * self.side * self.k.size, BYTE)
        cdef View x = make_view(address(buffer), self.side, 1, self.k.type)
        with nogil:
            self.k.copy(x, given, count, self.side, False)
            if self.k.size == 4:
                substitute(self, <float*>self.u, <float*>x.data, count, half)
            else:
                substitute(self, <double*>self.u, <double*>x.data, count, half)
            self.k.copy(given, x, count, self.side, False)


cdef random_probes(const double* squares, isize side):
    """The same every time: uniform, with the `squares` as variances."""
    probes = empty(PROBES * side)
    cdef double* cells = <double*>address(probes)
    cdef uint64_t state = 1
    cdef isize i
    for i in range(PROBES * side):
        state = state * 6364136223846793005ULL + 1442695040888963407ULL
        cells[i] = <int64_t>state / 2.0**63 * sqrt(3 * squares[i % side])
    return probes


cdef void factor_panel(Cholesky f, floating* u, isize top, double threshold,
                       bint lift) noexcept nogil:
    cdef isize side = f.side, c, r, probes = PROBES if f.probes != NULL else 0
    cdef double pivot, limit, terms
    cdef double* probe
    for c in range(top, min(top + PANEL, side)):
        pivot = u[c * side + c]
        for r in range(top, c):
            pivot -= u[r * side + c] * u[r * side + c]
        terms = 0
        for r in range(probes):
            terms += f.probes[r * side + c] ** 2 / PROBES
        limit = threshold * max(f.inverses[c], terms)
        f.least_share = min(f.least_share, pivot / f.inverses[c] if pivot > limit else 0)
        if not pivot > limit:
            pivot = max(limit, -10 * pivot) if lift else 0
        f.inverses[c] = 1 / sqrt(pivot) if pivot > 0 else 0
        f.k.combine(u + top * side + c, 0, side, 1, u + top * side + c, side, c - top, side - c,
                    u + c * side + c, 0, -f.inverses[c], f.inverses[c], NOTHING)
        for r in range(probes):
            probe = f.probes + r * side + c
            f.k.add_line(probe + 1, -probe[0] * f.inverses[c], u + c * side + c + 1, side - c - 1)


cdef void substitute(Cholesky f, const floating* u, floating* lines, isize count,
                     bint half) noexcept nogil:
    """Forward and then back, eight rows at a time. The way back builds the negated solution."""
    cdef isize side = f.side, top, stop, i, j, line
    cdef floating* x
    cdef floating total
    for top in range(0, side, 8):
        stop = min(top + 8, side)
        for line in range(count):
            x = lines + line * side
            for i in range(top, stop):
                total = x[i]
                for j in range(top, i):
                    total -= x[j] * u[j * side + i]
                x[i] = total * f.inverses[i]
        f.k.combine(lines + top, side, 1, count, u + top * side + stop, side, stop - top,
                    side - stop, lines + stop, side, -1, 1, NOTHING)
    if half:
        return
    for top in range((side - 1) // 8 * 8, -1, -8):
        stop = min(top + 8, side)
        f.k.dots(lines + stop, side, count, u + top * side + stop, side, stop - top, side - stop,
                 lines + top, side, True, NOTHING)
        for line in range(count):
            x = lines + line * side
            for i in range(stop - 1, top - 1, -1):
                total = x[i]
                for j in range(i + 1, stop):
                    total += u[i * side + j] * x[j]
                x[i] = -total * f.inverses[i]
    for i in range(count * side):
        lines[i] = -lines[i]
