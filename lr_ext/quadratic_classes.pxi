# Blocks A_k for the classes of a softmax, made blind to what all classes share, as a softmax is:
# the model is the least of sum((v_k - s) A_k (v_k - s)) over a common s.

cdef class ClassQuadratic(GramQuadratic):
    """With S the sum of the blocks, H is the blocks less A S⁻¹ A.

    `total` is S, slightly raised, and `shared` is A times a root of its inverse, size x side.
    """

    cdef object total, shared_array
    cdef const double* shared
    cdef isize shared_at
    # For each factor, its inverse times its rows of the block, and those rows times that.
    cdef list maps
    cdef object reductions, common
    cdef Cholesky common_factor

    def __init__(self, blocks, live, isize pairs, total, shared):
        self.spare = len(total)
        GramQuadratic.__init__(self, blocks, live, pairs)
        self.total, self.shared_array, self.shared = total, shared, <double*>address(shared)
        self.shared_at, self.common = self.state_size - self.side, empty(self.side)
        self.maps, self.reductions = [None] * len(blocks), zeros(blocks.shape)

    cdef void add(self, double* state, isize i, double amount) noexcept nogil:
        GramQuadratic.add(self, state, i, amount)
        self.k.add_line(state + self.shared_at, amount, self.shared + i * self.side, self.side)

    cdef double dot(self, const double* state, isize i) noexcept nogil:
        return (GramQuadratic.dot(self, state, i)
                - self.k.dot(state + self.shared_at, self.shared + i * self.side, self.side))

    cdef int refactor(self, list stale, Workers workers) except -1:
        GramQuadratic.refactor(self, stale, workers)
        workers.limit_blas()
        workers.map(self._reduce, [block for block, _, _ in stale],
                    <double>len(stale) * self.side * self.side * self.side / 8)
        self.operations += len(stale) * self.side * self.side // 16
        self.common_factor = Cholesky(self.total - self.reductions.sum(axis=0), LIFT, workers, True)
        return 0

    def _reduce(self, isize block):
        members = [j for j in range(self.side) if self.places[block * self.side + j] >= 0]
        rows = self.blocks_array[block, members]
        self.maps[block] = rows.copy()
        if members:
            self.factors[block].solve(self.maps[block])
        np.matmul(rows.T, self.maps[block], self.reductions[block])

    cdef int solve_blocks(self) except -1:
        """Eliminates the blocks, solves for s, and puts that back."""
        cdef double* common = <double*>address(self.common)
        cdef isize block
        memset(common, 0, 8 * self.side)
        for block in range(len(self.maps)):
            if self.maps[block] is not None:
                self.k.combine(address(self.vectors[block]), 0, 1, 1, address(self.maps[block]),
                               self.side, len(self.maps[block]), self.side, common, 0, 1, 1,
                               NOTHING)
        GramQuadratic.solve_blocks(self)
        if self.common_factor is not None:
            self.common_factor.solve(self.common)
        for block in range(len(self.maps)):
            if self.maps[block] is not None:
                self.k.dots(common, 0, 1, address(self.maps[block]), self.side,
                            len(self.maps[block]), self.side, address(self.vectors[block]), 0, True,
                            NOTHING)
        return 0
