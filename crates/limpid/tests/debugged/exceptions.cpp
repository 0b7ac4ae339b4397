extern "C" int printf(const char *, ...);
namespace std { typedef void (*handler)(); handler set_unexpected(handler); }

struct Noisy { int id; ~Noisy() { printf("~%d ", id); } };
struct Base { virtual int code() const { return 1; } };
struct Derived : Base { int code() const { return 2; } };

__attribute__((noinline)) void raise(int kind) {
    Noisy inner = {kind};
    if (kind == 1) throw 7;
    if (kind == 2) throw Derived();
    if (kind == 3) throw 2.5;
    if (kind == 4) throw 'c';
}

void substitute() { throw 8; }
__attribute__((noinline)) void filtered(int kind) throw(int, Base, double) { raise(kind); }

inline int classify(int kind) {
    try {
        Noisy outer = {10 + kind};
        filtered(kind);
    } catch (int number) {
        return number;
    } catch (const Base &base) {
        return base.code();
    }
    return 0;
}

int main() {
    std::set_unexpected(substitute);
    for (int kind = 0; kind < 5; kind++) {
        try { printf("%d\n", classify(kind)); } catch (...) { printf("other\n"); }
    }
}
