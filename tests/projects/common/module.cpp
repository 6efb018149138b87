#include <Python.h>

#include "tiny.h"

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "tiny"};

PyMODINIT_FUNC PyInit_tiny()
{
    PyObject *module = PyModule_Create(&definition);
    if (module && PyModule_AddIntConstant(module, "answer", answer()) < 0)
        Py_CLEAR(module);
    return module;
}
