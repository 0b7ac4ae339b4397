namespace outer { inline namespace inner {
struct Base { virtual int get() const; static const int limit = -7; static int count; protected: long held; };
template <int N, class... Rest> struct Derived : virtual Base { enum class Mode : unsigned char { On = 200 } mode; };
int Base::get() const { return held + limit; }
int Base::count;
} }
using outer::Base;
outer::Derived<3, char, float> object;
int (Base::*method)() const;
int apply(Base &&base) { return [&](int extra) { return base.get() + extra; }(1); }
