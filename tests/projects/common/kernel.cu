#include "tiny.h"

__global__ void fill(int *x)
{
    *x = ANSWER;
}

int answer()
{
    return ANSWER;
}
