#include <coroutine>

namespace geometry {
struct Shape {
    static constexpr int dimensions = 2;
    virtual int area() const = 0;
    int id = 7;
};
template <class T, int Scale> class Box : public virtual Shape {
    T width, height;
public:
    Box(T width, T height) : width(width), height(height) {}
    __attribute__((noinline)) int area() const override {
        return width * height * Scale; // in a method
    }
};
enum class Unit : char { metre, foot };
}

struct Job {
    struct promise_type : std::suspend_always {
        Job get_return_object() { return {std::coroutine_handle<promise_type>::from_promise(*this)}; }
        std::suspend_never initial_suspend() { return {}; }
        std::suspend_never final_suspend() noexcept { return {}; }
        void return_void() {}
        void unhandled_exception() {}
    };
    std::coroutine_handle<> handle;
};

volatile int sink;
geometry::Unit unit = geometry::Unit::foot;

Job measure(const geometry::Shape& shape, int extra) {
    int before = shape.area();
    co_await std::suspend_always();
    sink = before + extra; // in a coroutine
}

int main() {
    geometry::Box<short, 3> box(4, 5);
    measure(box, 2).handle.resume();
}
