// Generators, tasks with symmetric transfer, exceptions, early destruction and custom frames.
#include <coroutine>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <initializer_list>

static int alive, frames;
struct Noisy {
    int id;
    Noisy(int id) : id(id) { alive++; }
    Noisy(const Noisy& other) : id(other.id + 100) { alive++; }
    ~Noisy() { printf("~%d ", id), alive--; }
};

template <class T> struct Generator {
    struct promise_type {
        alignas(T) T value;
        static void* operator new(size_t size) { return frames++, aligned_alloc(64, (size + 63) / 64 * 64); }
        static void operator delete(void* frame) { frames--, free(frame); }
        Generator get_return_object() { return {std::coroutine_handle<promise_type>::from_promise(*this)}; }
        std::suspend_always initial_suspend() { return {}; }
        std::suspend_always final_suspend() noexcept { return {}; }
        std::suspend_always yield_value(T next) { return value = next, std::suspend_always{}; }
        void return_void() {}
        void unhandled_exception() { throw; }
    };
    std::coroutine_handle<promise_type> handle;
    ~Generator() { handle.destroy(); }
    bool next() { return handle.resume(), !handle.done(); }
    T& get() { return handle.promise().value; }
};

Generator<long> fibonacci() {
    for (long a = 0, b = 1;; b += a, a = b - a) co_yield a;
}

Generator<int> guarded(Noisy copy, const int& limit) {
    Noisy outer(1);
    for (int i = 0; i < limit; i++) {
        Noisy inner(10 + i);
        int squares[3] = {i, i * i, copy.id};
        co_yield squares[1];
        if (i == 3) throw squares[2];
    }
}

struct alignas(32) Wide { double lanes[4]; };
struct Big { long words[6]; };
struct Owner {
    double scale;
    Generator<Wide> scaled(Big big, long double extra) {
        for (long word : big.words) co_yield Wide{{word * scale, double(extra), 0, 1}};
    }
};

struct Task {
    struct promise_type {
        long result = 0;
        bool failed = false;
        std::coroutine_handle<> waiting = std::noop_coroutine();
        struct Leave : std::suspend_always {
            auto await_suspend(std::coroutine_handle<promise_type> self) noexcept { return self.promise().waiting; }
        };
        Task get_return_object() { return {std::coroutine_handle<promise_type>::from_promise(*this)}; }
        std::suspend_always initial_suspend() { return {}; }
        Leave final_suspend() noexcept { return {}; }
        void return_value(long value) { result = value; }
        void unhandled_exception() { failed = true; }
    };
    std::coroutine_handle<promise_type> handle;
    ~Task() { handle.destroy(); }
    bool await_ready() { return false; }
    auto await_suspend(std::coroutine_handle<> caller) { return handle.promise().waiting = caller, handle; }
    long await_resume() { return handle.promise().failed ? throw 7 : handle.promise().result; }
    long run() { return handle.resume(), await_resume(); }
};

Task leaf(long n) { co_return n < 0 ? throw 1 : n * 2; }
Task tree(int depth) { co_return depth ? co_await tree(depth - 1) * 3 + co_await tree(depth - 1) + depth : 1; }
// Without a jump for each transfer, this overflows the stack.
Task many() {
    long sum = 0;
    for (long i = 0; i < 300000; i++) sum += co_await leaf(i);
    try {
        sum += co_await leaf(-1);
    } catch (int code) {
        sum += code;
    }
    co_return sum;
}

// Starts at once and frees its own frame, perhaps before the caller has its result.
struct Eager {
    long first, second;
    struct promise_type {
        Eager get_return_object() { return {5, 6}; }
        std::suspend_never initial_suspend() { return {}; }
        std::suspend_never final_suspend() noexcept { return {}; }
        void return_void() {}
        void unhandled_exception() { printf("unhandled "); }
    };
};
static std::coroutine_handle<> parked;
struct Maybe {
    int mode;
    bool await_ready() { return mode == 0; }
    bool await_suspend(std::coroutine_handle<> self) { return mode == 3 ? throw 3 : (parked = self, mode == 2); }
    int await_resume() { return mode; }
};
Eager eager(int mode) {
    Noisy local(mode);
    printf("got %d %d ", mode * 7, co_await Maybe{mode});
}

int main() {
    {
        auto numbers = fibonacci();
        while (numbers.next() && numbers.get() < 100) printf("%ld ", numbers.get());
    }
    for (int taken : {0, 2, 9}) {
        int limit = 5;
        try {
            auto squares = guarded(Noisy(2), limit);
            for (int i = 0; i < taken && squares.next(); i++) printf("%d ", squares.get());
        } catch (int id) {
            printf("caught %d ", id);
        }
        puts("");
    }
    {
        Owner owner{0.5};
        auto wide = owner.scaled({{1, 2, 3, 4, 5, 6}}, 2.5L);
        while (wide.next()) printf("%g %g %d ", wide.get().lanes[0], wide.get().lanes[1], int(uintptr_t(&wide.get()) % 32));
        auto lambda = [&](int n) -> Task { co_return n + owner.scale * 4; };
        printf("%ld\n", lambda(3).run());
    }
    printf("%ld %ld\n", tree(8).run(), many().run());
    for (int mode = 0; mode < 4; mode++) {
        Eager result = eager(mode);
        if (mode == 2) parked.resume();
        printf("%ld\n", result.first + result.second);
    }
    printf("%d alive, %d frames\n", alive, frames);
}
