/* Arithmetic that C leaves out. */
#ifndef LLM_ARITHMETIC_H
#define LLM_ARITHMETIC_H

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

static inline int divide_up(int value, int divisor)
{
    return (value + divisor - 1) / divisor;
}

#endif
