// Everyday C++ on the standard library: containers, algorithms, strings, smart pointers and virtual calls.
#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <numeric>
#include <queue>
#include <random>
#include <regex>
#include <string>
#include <unordered_map>
#include <variant>
#include <vector>

static std::mt19937 random_bits;
static size_t below(size_t limit) { return random_bits() % limit; }

static size_t countWords() {
    std::unordered_map<std::string, size_t> counts;
    for (int i = 0; i < 900000; i++) {
        std::string word(2 + below(3), ' ');
        std::generate(word.begin(), word.end(), [] { return 'a' + below(14); });
        counts[word]++;
    }
    std::vector<std::pair<std::string, size_t>> ranked(counts.begin(), counts.end());
    std::sort(ranked.begin(), ranked.end(), [](auto& a, auto& b) { return std::tie(b.second, a.first) < std::tie(a.second, b.first); });
    return std::accumulate(ranked.begin(), ranked.end(), size_t(0), [](size_t sum, auto& entry) { return sum * 3 + entry.first[1]; });
}

static size_t orderedMap() {
    std::map<size_t, size_t> map;
    size_t sum = 0;
    for (size_t step = 0; step < 600000; step++) {
        auto found = map.lower_bound(below(20000));
        if (step % 3 == 0 && found != map.end()) sum += found->second, map.erase(found);
        else map.emplace(below(20000), step);
    }
    return sum;
}

static size_t sorts() {
    std::vector<uint32_t> numbers(700000);
    std::generate(numbers.begin(), numbers.end(), std::ref(random_bits));
    std::stable_sort(numbers.begin(), numbers.end(), [](uint32_t a, uint32_t b) { return a % 1024 < b % 1024; });
    std::sort(numbers.begin(), numbers.end());
    numbers.erase(std::remove_if(numbers.begin(), numbers.end(), [](uint32_t n) { return n % 5 == 0; }), numbers.end());
    std::adjacent_difference(numbers.begin(), numbers.end(), numbers.begin());
    return *std::max_element(numbers.begin(), numbers.end()) + numbers.size();
}

static size_t shortestPaths() {
    using Entry = std::pair<size_t, size_t>;
    std::vector<std::vector<Entry>> edges(30000);
    for (auto& list : edges)
        for (int i = 0; i < 6; i++) list.push_back({below(edges.size()), 1 + below(99)});
    size_t sum = 0;
    for (size_t start = 0; start < 12; start++) {
        std::vector<bool> done(edges.size());
        std::priority_queue<Entry, std::vector<Entry>, std::greater<>> heap;
        for (heap.emplace(0, start); !heap.empty();) {
            auto [distance, node] = heap.top();
            heap.pop();
            if (done[node]) continue;
            done[node] = true, sum += distance;
            for (auto [next, weight] : edges[node])
                if (!done[next]) heap.emplace(distance + weight, next);
        }
    }
    return sum;
}

using Value = std::variant<long, double>;
struct Expression {
    virtual ~Expression() = default;
    virtual Value evaluate(long x) const = 0;
};
struct Leaf : Expression {
    std::function<Value(long)> get;
    Value evaluate(long x) const override { return get(x); }
};
template <class Operation> struct Binary : Expression {
    std::shared_ptr<Expression> left, right;
    Value evaluate(long x) const override {
        return std::visit([](auto a, auto b) { return Value(Operation()(a, b)); }, left->evaluate(x), right->evaluate(x));
    }
};
template <class Operation> static std::shared_ptr<Expression> binary(int depth);
static std::shared_ptr<Expression> expression(int depth) {
    if (depth > 0) return below(2) ? binary<std::plus<>>(depth) : binary<std::minus<>>(depth);
    auto leaf = std::make_shared<Leaf>();
    leaf->get = [n = long(below(64))](long x) { return n == 0 ? Value(x * 0.5) : Value(x ^ n); };
    return leaf;
}
template <class Operation> static std::shared_ptr<Expression> binary(int depth) {
    auto node = std::make_shared<Binary<Operation>>();
    node->left = expression(depth - 1);
    node->right = expression(depth - 1);
    return node;
}

static size_t interpret() {
    auto tree = expression(8);
    std::deque<long> recent;
    size_t sum = 0;
    for (long x = 0; x < 30000; x++) {
        recent.push_back(std::visit([](auto value) { return long(value); }, tree->evaluate(x)));
        if (recent.size() > 100) recent.pop_front();
        sum += std::accumulate(recent.begin(), recent.end(), 0L);
    }
    return sum;
}

static size_t search() {
    std::string text;
    while (text.size() < 1200000) text += "key" + std::to_string(below(5000)) + (below(4) ? " = " : ": "), text += std::to_string(below(99)) + "; ";
    std::regex pattern("([a-z]+)(\\d+) = (\\d\\d);");
    size_t sum = 0;
    for (std::sregex_iterator match(text.begin(), text.end(), pattern), end; match != end; ++match) sum += std::stoul((*match)[2]);
    return sum;
}

int main() {
    for (auto work : {countWords, orderedMap, sorts, shortestPaths, interpret, search}) printf("%zu\n", work());
}
