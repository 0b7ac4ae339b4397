// A walk through the standard library, whose templates are most of what a C++ compiler sees.
#include <algorithm>
#include <atomic>
#include <complex>
#include <cstdio>
#include <functional>
#include <map>
#include <memory>
#include <numeric>
#include <optional>
#include <stdexcept>
#include <string>
#include <unordered_map>
#include <variant>
#include <vector>

int main() {
    std::vector<std::string> words;
    for (int i = 0; i < 200; i++) words.push_back(std::to_string(i * i % 97) + std::string(i % 23, 'a' + i % 5));
    std::stable_sort(words.begin(), words.end(), [](auto& a, auto& b) { return a.size() < b.size(); });
    std::map<std::string, int> ordered;
    std::unordered_map<size_t, std::shared_ptr<std::string>> bySize;
    for (auto& word : words) ordered[word.substr(0, 2)]++, bySize[word.size()] = std::make_shared<std::string>(word);
    printf("%zu %s %s\n", ordered.size(), ordered.rbegin()->first.c_str(), bySize.at(9)->c_str());

    std::vector<std::variant<int, double, std::string>> mixed{1, 2.5, words[150]};
    std::function<size_t(size_t, decltype(mixed[0]))> add = [](size_t sum, auto& item) {
        return sum + std::visit([](auto& value) { return sizeof value; }, item);
    };
    printf("%zu\n", std::accumulate(mixed.begin(), mixed.end(), size_t(0), add));
    try {
        std::get<int>(mixed[1]);
    } catch (std::exception&) {
        try { words.at(500); } catch (std::out_of_range&) { puts("out of range"); }
    }
    std::optional<std::complex<double>> z = std::complex(1.5, -2.0);
    std::atomic<long> total = std::norm(*z * *z / std::complex(0.0, 2.0));
    printf("%ld\n", total.fetch_add(1));
}
