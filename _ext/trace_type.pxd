from tensorlet._ext.encoder cimport Encoder, Encoding


cdef class Key:
    # An Encoding that lasts. It has no leaves, and borrows its labels from `labels`.
    cdef Encoding encoding
    cdef tuple labels
    cdef list cached_parts

    cdef list parts(self)


cdef Key freeze(Encoder encoder)
