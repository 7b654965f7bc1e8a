"""The text of a predict response, for the usual results."""

cimport cython
cimport numpy as cnp
from libc.string cimport strstr

cnp.import_array()


@cython.final
cdef class PredictWriter:
    """Whatever is unusual or wrong is left to `write_any`, which is called as `write` is.

    `write_numbers` gives the JSON of a structure with arrays in it, but null for NaN and infinity.
    """

    cdef object write_numbers, write_any

    def __init__(self, write_numbers, write_any):
        self.write_numbers, self.write_any = write_numbers, write_any

    def write(self, results, count):
        """`count` is that of the instances, if the request had them."""
        cdef bytes text
        response = response_of_numbers(results, count)
        if response is not None:
            text = self.write_numbers(response)
            if strstr(text, b"null") == NULL:
                return text
        return self.write_any(results, count)


cdef dict response_of_numbers(results, count):
    """None unless each result is an array of plain numbers, with a row for each instance."""
    if type(results) is not dict:
        return None
    cdef dict columns = <dict>results
    column = None
    for column in columns.values():
        if not (cnp.PyArray_CheckExact(column) and has_plain_rows(column)):
            return None
        if count is not None and len(column) != count:
            return None
    if count is None:
        return {"outputs": column if len(columns) == 1 else columns}
    if len(columns) == 1:
        return {"predictions": column}
    return {"predictions": [{key: columns[key][row] for key in columns} for row in range(count)]}


cdef inline bint has_plain_rows(cnp.ndarray array) noexcept:
    return (
        cnp.PyArray_NDIM(array) > 0
        and cnp.PyArray_TYPE(array) <= cnp.NPY_DOUBLE
        and cnp.PyArray_ISCARRAY_RO(array)
    )
