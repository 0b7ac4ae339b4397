// The parts of the Itanium ABI that the back end has a hand in. Built once as each half, so that the halves can come
// from different compilers.
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <new>
#include <pthread.h>
#include <typeinfo>

struct Noisy {
    int id;
    ~Noisy() { printf("~%d(%d) ", id, std::uncaught_exceptions()); }
};
struct Base { virtual ~Base() {} virtual int value(int n, ...) { return n; } int base = 1; };
struct Left : virtual Base { int value(int n, ...) override { return n + left; } int left = 2; };
struct Right : virtual Base { virtual Base* self() { return this; } virtual double half(double x) { return x; } };
struct Both : Left, Right {
    Both* self() override { return this; }
    double half(double x) override { return x / 2 + left; }
    // Its thunk passes on arguments that it knows nothing of.
    int value(int n, ...) override {
        va_list rest;
        va_start(rest, n);
        while (n--) base += va_arg(rest, double) * 2, base += va_arg(rest, int);
        return base;
    }
};
template <class T> inline int counter() { static int calls = printf("first "); return ++calls; }
template <class T> T shared = T(4);
inline thread_local int perThread = counter<char>();
void throwKind(int kind);
int callBack(int (*function)(int), int argument);
extern thread_local Noisy threadNoisy;
#ifdef __clang__
#define STEP __attribute__((preserve_none)) long
STEP firstStep(long n, long a, double b, long c, long d, long e, long f, long g);
STEP secondStep(long n, long a, double b, long c, long d, long e, long f, long g);
__attribute__((preserve_most)) int rarely(int n);
#endif

#ifdef SECOND_HALF
thread_local Noisy threadNoisy{counter<long>()};
void throwKind(int kind) {
    Noisy local{kind};
    shared<int> += counter<int>() + perThread++;
    switch (kind) {
    case 0: throw 42;
    case 1: throw Both();
    case 2: throw "text";
    case 3: throw std::bad_alloc();
    case 4: throw 1.5;
    }
}
int callBack(int (*function)(int), int argument) {
    Noisy local{50};
    return function(argument) + 1;
}
#ifdef __clang__
STEP secondStep(long n, long a, double b, long c, long d, long e, long f, long g) {
    [[clang::musttail]] return firstStep(n - 1, c, b + 1, d, e, f, g, a + rarely(n));
}
__attribute__((preserve_most)) int rarely(int n) { return snprintf(nullptr, 0, "%d%d%d%d", n, n, n, n); }
#endif
#else
static Noisy atExit{counter<short>()};
struct Early { Early() { printf("early "); } };
__attribute__((init_priority(200))) static Early early;

struct Member {
    Noisy first{60};
    int second;
    Member(int kind) try : second((throwKind(kind), 1)) {} catch (int) { printf("in constructor "); }
};

static long keepsRegisters(long a, long b, double c) {
    long sum = 0;
    for (int kind = 0; kind < 6; kind++) {
        char buffer[kind + 1];
        buffer[kind] = kind;
        try {
            try {
                Noisy inner{70 + kind};
                sum += a * kind;
                throwKind(kind);
                sum += b;
            } catch (const char* text) {
                sum += text[0];
                throw;
            } catch (Right& right) {
                sum += right.half(c) + right.self()->value(6, 1.0, 2, 3.0, 4, 5.0, 6, 7.0, 8, 9.0, 10, 11.0, 12);
            }
        } catch (int number) {
            sum += number + b;
        } catch (std::exception& error) {
            printf("%s ", error.what());
        } catch (...) {
            sum += c * buffer[kind];
        }
    }
    return sum;
}

static int once(int kind) {
    static int value = (throwKind(kind), kind);
    return value;
}

struct Pair { long first, second; };
static long odd(long n, Pair pair, long a, long b, long c, long d, long e, long f, long g);
__attribute__((noinline)) static long even(long n, Pair pair, long a, long b, long c, long d, long e, long f, long g) {
    if (n == 0) return pair.first + a + g * 1000;
    [[clang::musttail]] return odd(n - 1, {pair.second, pair.first}, g, a, b, c, d, e, f);
}
__attribute__((noinline)) static long odd(long n, Pair pair, long a, long b, long c, long d, long e, long f, long g) {
    [[clang::musttail]] return even(n - 1, pair, a + 1, b, c, d, e, g, f);
}

struct Large { long words[5]; };
__attribute__((noinline)) static long exchange(int n, Large first, Large second) {
    if (n == 0) return first.words[0] * 100 + second.words[4];
    first.words[0] += second.words[1];
#ifdef __x86_64__
    [[clang::musttail]]
#endif
    return exchange(n - 1, second, first);
}

// The last store changes nothing but the type of the memory.
__attribute__((noinline)) long reuse(void* first, void* second) {
    long* number = new (first) long(100);
    new (second) long long(200);
    new (second) long(200);
    return *number;
}

static int chosen(int n) { return n * 11; }
extern "C" auto resolve() { return chosen; }
int indirect(int) __attribute__((ifunc("resolve")));

static void* inThread(void*) {
    Noisy unwound{80};
    printf("thread %d %d ", threadNoisy.id, perThread);
    pthread_exit(nullptr);
}

#ifndef OTHER_HALF_IS_GCC
STEP firstStep(long n, long a, double b, long c, long d, long e, long f, long g) {
    if (n == 0) return a + b + c * 2 + d * 3 + e * 4 + f * 5 + g * 6;
    [[clang::musttail]] return secondStep(n, a + rarely(a), b, c, d, e, f, g);
}
__attribute__((noinline)) long mixConventions(long a, long b, long c, long d, long e, long f) {
    long first = rarely(a) + a * b + c * d + e * f;
    return secondStep(first, a, b, c, d, e, f, 7) + a + b + c + d + e + f;
}
#endif

static void mustNotThrow() noexcept { throwKind(0); }

int main() {
    printf("%ld\n", keepsRegisters(3, 5, 7.5));
    try { Member member(0); } catch (int number) { printf("%d\n", number); }
    for (int kind = 4; kind < 7; kind++) try { printf("%d\n", once(kind)); } catch (double) {}
    try {
        callBack([](int n) { return throwKind(n), n; }, 1);
    } catch (Base& base) {
        double (Right::*method)(double) = &Right::half;
        printf("%s %g\n", typeid(base).name(), (dynamic_cast<Right&>(base).*method)(3));
    }
    std::exception_ptr saved;
    try { throwKind(2); } catch (...) { saved = std::current_exception(); }
    try { std::rethrow_exception(saved); } catch (const char* text) { puts(text); }
    printf("%ld %d %d %d\n", even(2000000, {1, 2}, 1, 2, 3, 4, 5, 6, 7), indirect(4), shared<int>, counter<int>());
    printf("%ld\n", exchange(5, {1, 2, 3, 4, 5}, {6, 7, 8, 9, 10}));
#ifndef OTHER_HALF_IS_GCC
    for (volatile long n = 1; n < 4; n = n + 1) printf("%ld\n", mixConventions(n, n + 1, n + 2, n + 3, n + 4, n + 5));
#endif
    long storage;
    printf("%ld\n", reuse(&storage, &storage));
    pthread_t thread;
    pthread_create(&thread, nullptr, inThread, nullptr);
    pthread_join(thread, nullptr);
    std::set_terminate([] { puts("terminated"), exit(0); });
    try { mustNotThrow(); } catch (...) { puts("not terminated"); }
}
#endif
