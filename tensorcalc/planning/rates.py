"""What work costs. Every estimate of time in the planner and the loop compiler is in cycles, from these.

They are fitted on an AVX2 core, on the cases of the `layouts`, `batches`, `step` and `loops` benchmarks.
What a scalar or a matrix function costs stands in its row of the language's tables.
"""

#: A fast core's clock, to turn an estimate into seconds.
CYCLES_PER_SECOND = 2.5e9
VECTOR_BYTES = 32
CACHE_LINE = 64
#: Data of this size can be relied on to stay in a core's own cache, and of this size in the shared one.
OWN_CACHE_BYTES = 192 * 1024
SHARED_CACHE_BYTES = 2**22

#: What one core reads or writes, beyond its own cache.
STREAMED_BYTES_PER_CYCLE = 8
#: Of BLAS, in double precision.
MULTIPLY_ADDS_PER_CYCLE = 8
PER_BLAS_CALL = 600
#: For a transposing copy from memory. Within the shared cache it costs a third of this.
PER_COPIED_BYTE = 1.2
#: For running a statement once more on a slice: its buffers, its threads, and the caches that it finds cold.
PER_SLICED_STATEMENT = 12_500

#: Less work than this is not worth waking a thread for.
PARALLEL_CYCLES = 400_000
#: For each whole-array operation of the driver, however small.
PER_OPERATION = 100
#: For each statement of a recurrence, at each step.
PER_STEP = 20
#: In a kernel: the wait for an addition, one lane of a gather, and the test for the edge of an array.
LATENCY = 4
PER_LANE = 1.5
PER_EDGE_TEST = 5
PER_EDGE_READ = 12
#: For finding a row through an index array, and for the wait for a single entry beyond a core's own cache.
PER_PICKED_ROW = 8
PER_FAR_ENTRY = 3
#: For copying an operand into a panel, and for reading a register from it.
PER_PACKED_ENTRY = 3
PER_PANEL_REGISTER = 4
