/* The types of each family of routines. Each list calls X(type, _name, ...) once for each of its types.
 * The types of a TYPES list are distinct, so a generic name can choose among them. An ALIASES list has
 * typedefs of those types. */
#ifndef WINDROW_TYPES_H
#define WINDROW_TYPES_H

#define WINDROW_SIGNED_TYPES(X, ...) \
    X(int, _int, __VA_ARGS__) X(long, _long, __VA_ARGS__) X(long long, _longlong, __VA_ARGS__)
#define WINDROW_UNSIGNED_TYPES(X, ...) \
    X(unsigned int, _uint, __VA_ARGS__) X(unsigned long, _ulong, __VA_ARGS__) \
    X(unsigned long long, _ulonglong, __VA_ARGS__)
#define WINDROW_SHORT_TYPES(X, ...) X(short, _short, __VA_ARGS__) X(unsigned short, _ushort, __VA_ARGS__)
#define WINDROW_FLOAT_TYPES(X, ...) X(float, _float, __VA_ARGS__) X(double, _double, __VA_ARGS__)
#define WINDROW_COMPLEX_TYPES(X, ...) \
    X(float _Complex, _complexf, __VA_ARGS__) X(double _Complex, _complexd, __VA_ARGS__)

#define WINDROW_ATOMIC_TYPES(X, ...) WINDROW_SIGNED_TYPES(X, __VA_ARGS__) WINDROW_UNSIGNED_TYPES(X, __VA_ARGS__)
#define WINDROW_ATOMIC_ALIASES(X, ...) \
    X(int32_t, _int32, __VA_ARGS__) X(int64_t, _int64, __VA_ARGS__) \
    X(uint32_t, _uint32, __VA_ARGS__) X(uint64_t, _uint64, __VA_ARGS__) \
    X(size_t, _size, __VA_ARGS__) X(ptrdiff_t, _ptrdiff, __VA_ARGS__)
#define WINDROW_EXTENDED_TYPES(X, ...) WINDROW_ATOMIC_TYPES(X, __VA_ARGS__) WINDROW_FLOAT_TYPES(X, __VA_ARGS__)
#define WINDROW_BITWISE_TYPES(X, ...) \
    WINDROW_UNSIGNED_TYPES(X, __VA_ARGS__) X(int32_t, _int32, __VA_ARGS__) X(int64_t, _int64, __VA_ARGS__)
#define WINDROW_BITWISE_ALIASES(X, ...) X(uint32_t, _uint32, __VA_ARGS__) X(uint64_t, _uint64, __VA_ARGS__)
#define WINDROW_WAIT_TYPES(X, ...) WINDROW_SHORT_TYPES(X, __VA_ARGS__) WINDROW_ATOMIC_TYPES(X, __VA_ARGS__)

#define WINDROW_INTEGER_TYPES(X, ...) \
    X(char, _char, __VA_ARGS__) X(signed char, _schar, __VA_ARGS__) \
    X(unsigned char, _uchar, __VA_ARGS__) WINDROW_WAIT_TYPES(X, __VA_ARGS__)
#define WINDROW_INTEGER_ALIASES(X, ...) \
    X(int8_t, _int8, __VA_ARGS__) X(int16_t, _int16, __VA_ARGS__) \
    X(uint8_t, _uint8, __VA_ARGS__) X(uint16_t, _uint16, __VA_ARGS__) \
    WINDROW_ATOMIC_ALIASES(X, __VA_ARGS__)
#define WINDROW_REAL_TYPES(X, ...) \
    WINDROW_INTEGER_TYPES(X, __VA_ARGS__) WINDROW_FLOAT_TYPES(X, __VA_ARGS__) X(long double, _longdouble, __VA_ARGS__)
#define WINDROW_NUMBER_TYPES(X, ...) WINDROW_REAL_TYPES(X, __VA_ARGS__) WINDROW_COMPLEX_TYPES(X, __VA_ARGS__)

#endif
