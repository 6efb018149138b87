// farm_sample._native: the kernels, on Python lists.
#include <Python.h>

#include <climits>
#include <vector>

#include "kernels.h"

using Floats = std::vector<float>;

// A converter for PyArg_ParseTuple's "O&".
static int to_floats(PyObject *object, void *address)
{
    auto &floats = *static_cast<Floats *>(address);
    PyObject *items = PySequence_Tuple(object);
    if (!items)
        return 0;
    if (PyTuple_GET_SIZE(items) > INT_MAX)
        PyErr_SetString(PyExc_OverflowError, "the sequence is too long");
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(items) && !PyErr_Occurred(); i++)
        floats.push_back(PyFloat_AsDouble(PyTuple_GET_ITEM(items, i)));
    Py_DECREF(items);
    return !PyErr_Occurred();
}

static PyObject *to_list(const Floats &floats)
{
    PyObject *list = PyList_New(floats.size());
    for (size_t i = 0; list && i < floats.size(); i++) {
        if (PyObject *item = PyFloat_FromDouble(floats[i]))
            PyList_SET_ITEM(list, i, item);
        else
            Py_CLEAR(list);
    }
    return list;
}

static PyObject *py_block_count(PyObject *, PyObject *args)
{
    int length;
    if (!PyArg_ParseTuple(args, "i", &length))
        return nullptr;
    if (length < 0)
        return PyErr_Format(PyExc_ValueError, "the length is negative");
    return PyLong_FromLong(block_count(length));
}

static PyObject *py_saxpy(PyObject *, PyObject *args)
{
    float a;
    Floats x, y;
    if (!PyArg_ParseTuple(args, "fO&O&", &a, to_floats, &x, to_floats, &y))
        return nullptr;
    if (x.size() != y.size())
        return PyErr_Format(PyExc_ValueError, "x and y differ in length");
    if (const char *error = saxpy(a, x.data(), y.data(), x.size()))
        return PyErr_Format(PyExc_RuntimeError, "CUDA: %s", error);
    return to_list(y);
}

static PyObject *py_total(PyObject *, PyObject *args)
{
    Floats x;
    float result;
    if (!PyArg_ParseTuple(args, "O&", to_floats, &x))
        return nullptr;
    if (const char *error = total(x.data(), x.size(), &result))
        return PyErr_Format(PyExc_RuntimeError, "CUDA: %s", error);
    return PyFloat_FromDouble(result);
}

static PyMethodDef methods[] = {
    {"block_count", py_block_count, METH_VARARGS, "How many blocks cover that many elements."},
    {"saxpy", py_saxpy, METH_VARARGS, "a * x + y, on the GPU."},
    {"total", py_total, METH_VARARGS, "The sum of x, on the GPU."},
    {},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "farm_sample._native", nullptr, 0, methods};

PyMODINIT_FUNC PyInit__native()
{
    return PyModule_Create(&definition);
}
