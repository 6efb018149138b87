/* Python's stable ABI, which is all that a wheel tagged abi3 may use. */
#pragma once

/* N, if the symbol has been part of it since Python 3.N; else 0. */
int stable_abi_since(const char *symbol);
