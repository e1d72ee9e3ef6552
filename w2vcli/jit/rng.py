"""Random numbers for kernels. The state is passed in and returned, so that it stays in a register."""

from numpy import int64, uint64

from w2vcli.jit.build import compile_inline


@compile_inline
def draw_random_bits(state: uint64, bit_count: int) -> tuple[uint64, int64]:
    """Advance a linear congruential generator. Return the new state and its top `bit_count` bits: the low bits are
    weak.
    """
    state = state * uint64(6364136223846793005) + uint64(1442695040888963407)
    return state, int64(state >> uint64(64 - bit_count))
