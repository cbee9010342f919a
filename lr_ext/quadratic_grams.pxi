# A Hessian that is held as numbers: diagonal blocks, and BFGS corrections of low rank.

cdef class GramQuadratic(Quadratic):
    """`blocks` are contiguous upper triangles of equal size, which become symmetric in place.

    The state is the blocks' product with v, and then each correction's.
    """

    cdef object blocks_array
    cdef double* blocks
    cdef isize side, capacity, rank
    # Room for a subclass at the end of the state.
    cdef isize spare
    # Size x capacity. Even columns add their square, and odd ones subtract it.
    cdef double* corrections
    # Each block's factor, on the unknowns that were its face then; and their places in it, or -1.
    cdef list factors, vectors
    cdef isize* places
    cdef isize steps_on_factors

    def __init__(self, blocks, live, isize pairs):
        cdef isize count = len(blocks), side = blocks.shape[1], i, j, first
        self.blocks_array, self.blocks, self.side = blocks, <double*>address(blocks), side
        self.capacity, self.factored = 2 * pairs, True
        self.allocate(live, count * side + self.capacity + self.spare)
        self.corrections = self.numbers(self.size * self.capacity)
        self.places = <isize*>self.numbers(self.size)
        self.factors, self.vectors = [None] * count, [empty(0)] * count
        for i in range(self.size):
            first = i - i % side
            self.places[i] = -1
            self.diagonal[i] = self.blocks[i * side + i - first]
            for j in range(first, i):
                self.blocks[i * side + j - first] = self.blocks[j * side + i - first]

    cdef void add(self, double* state, isize i, double amount) noexcept nogil:
        cdef const double* line = self.corrections + i * self.capacity
        cdef isize c
        self.k.add_line(state + i // self.side * self.side, amount,
                        self.blocks + i * self.side, self.side)
        for c in range(0, self.rank, 2):
            state[self.size + c] += amount * line[c]
            state[self.size + c + 1] -= amount * line[c + 1]

    cdef double dot(self, const double* state, isize i) noexcept nogil:
        if not self.rank:
            return state[i]
        return state[i] + self.k.dot(self.corrections + i * self.capacity, state + self.size,
                                     self.rank)

    def learn(self, direction, double length, gradient):
        """Corrects the curvature along the last step, `length` times `direction`, from the
        `gradient` where it ended."""
        cdef double* s = self.step
        cdef double* now = self.residual
        cdef const double* before = self.g
        if self.rank == self.capacity:
            return self.forget_later_half()
        self.gather(s, direction)
        self.gather(now, gradient)
        cdef double modelled = 0, found = 0
        cdef double* line
        cdef isize i
        for i in range(self.size):
            self.product[i] = self.dot(self.moved, i)
            modelled += s[i] * self.product[i]
            found += s[i] * (now[i] - before[i]) / length
        if not 0 < 1e-4 * modelled < found < 1e6 * modelled:
            return
        found, modelled = 1 / (length * sqrt(found)), 1 / sqrt(modelled)
        for i in range(self.size):
            line = self.corrections + i * self.capacity + self.rank
            line[0], line[1] = (now[i] - before[i]) * found, self.product[i] * modelled
            self.correct_diagonal(i, self.rank)
        self.rank += 2

    cdef forget_later_half(self):
        """Each correction builds on those before it, so only the last ones can go."""
        cdef isize i, c
        self.rank = self.capacity // 4 * 2
        for i in range(self.size):
            self.diagonal[i] = self.blocks[i * self.side + i % self.side]
            for c in range(0, self.rank, 2):
                self.correct_diagonal(i, c)

    cdef inline void correct_diagonal(self, isize i, isize c) noexcept:
        cdef const double* line = self.corrections + i * self.capacity + c
        self.diagonal[i] = max(self.diagonal[i] + line[0] * line[0] - line[1] * line[1],
                               1e-6 * self.diagonal[i])

    cdef isize block_end(self, isize first, isize block) noexcept nogil:
        while first < self.n_face and self.face[first] < (block + 1) * self.side:
            first += 1
        return first

    cdef isize prepare(self, Workers workers) except -1:
        """A factor that is a few unknowns out of date costs a few more steps, until a new one
        would have been cheaper."""
        cdef isize block, first = 0, stop, f, known, changes
        cdef bint worn = self.steps_on_factors > 8 + self.n_face // (4 * len(self.factors))
        cdef list stale = []
        for block in range(len(self.factors)):
            stop, known = self.block_end(first, block), 0
            for f in range(first, stop):
                known += self.places[self.face[f]] >= 0
            changes = stop - first + len(self.vectors[block]) - 2 * known
            if (changes > (stop - first) // (24 if self.capacity else 64)
                    or (worn and (changes or self.l2[0]))):
                stale.append((block, first, stop - first))
            first = stop
        if stale:
            self.refactor(stale, workers)
        if worn:
            self.steps_on_factors = 0
        return 2 if len(stale) == len(self.factors) and not self.rank else 40

    cdef int refactor(self, list stale, Workers workers) except -1:
        """`stale` has blocks, each with its first place in the face and its number of places."""
        for block, first, count in stale:
            self.factor(block, first, count, workers)
        return 0

    cdef int factor(self, isize block, isize first, isize count, Workers workers) except -1:
        matrix = empty((count, count))
        cdef double* cells = <double*>address(matrix)
        cdef const isize* members = self.face + first
        cdef const double* line
        cdef isize a, b
        memset(self.places + block * self.side, 255, sizeof(isize) * self.side)
        for a in range(count):
            self.places[members[a]] = a
            line = self.blocks + (members[a] - block) * self.side
            for b in range(count):
                cells[a * count + b] = line[members[b]]
            cells[a * count + a] += self.l2[members[a]] + 1e-200
        self.factors[block] = Cholesky(matrix, LIFT, workers, True)
        self.vectors[block] = empty(count)
        self.operations += count * (count // 8 + 4) * count // self.side // 4
        return 0

    cdef int precondition(self) except -1:
        Quadratic.precondition(self)
        self.steps_on_factors += 1
        self.exchange(True)
        self.solve_blocks()
        self.exchange(False)
        return 0

    cdef int exchange(self, bint inward) except -1:
        """Moves the residual into the factors' vectors, or their solutions out."""
        cdef isize block, first = 0, stop, f, place
        cdef double* vector
        for block in range(len(self.factors)):
            stop, vector = self.block_end(first, block), <double*>address(self.vectors[block])
            if inward:
                memset(vector, 0, 8 * len(self.vectors[block]))
            for f in range(first, stop):
                place = self.places[self.face[f]]
                if place >= 0 and inward:
                    vector[place] = self.residual[f]
                elif place >= 0:
                    self.solved[f] = vector[place]
            first = stop
        return 0

    cdef int solve_blocks(self) except -1:
        for factor, vector in zip(self.factors, self.vectors):
            if len(vector):
                (<Cholesky>factor).solve(vector)
        return 0
