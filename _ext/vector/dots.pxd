# Multiplication of words, and conversion to and from their integers. See dots.h.

from tensorlet._ext.vector.lanes cimport ivec, vec

cdef extern from "dots.h" nogil:
    enum:
        FLOAT_PRODUCT
        BFLOAT_DOT  # with AVX-512 BF16 alone
        SHORT_PRODUCTS  # on any processor
        SHORT_DOT  # the same in one instruction, on some
        BYTE_PRODUCTS  # left bytes go from 0 to 127
        BYTE_DOT  # left bytes have 256 values
        LOWEST_DOT_BYTE

    vec multiply_add(int instruction, vec sums, vec left, vec right)
    vec repeat_word(int instruction, const float* word)
    ivec part_of(ivec words, int index, int width)
    vec bfloats_in_turn(vec first, vec second)
    vec bfloats_side_by_side(vec first, vec second)
    unsigned flush_subnormals()  # returns the mode to restore
    void restore_subnormals(unsigned mode)
    ivec rounded(vec value)
    void store_narrow(char* target, ivec value, int width)
