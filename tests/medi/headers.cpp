// Instantiates MeDiPack's interface, for the compiler's strict warnings and the linter.
#include <medi/adToolInterface.h>

namespace stub
{
struct number {
    double value;
    int id;
    number(double from = 0) : value(from), id(0)
    {
    }
    friend number operator+(number a, number b)
    {
        return a.value + b.value;
    }
    friend number operator*(number a, number b)
    {
        return a.value * b.value;
    }
    friend bool operator<=(number a, number b)
    {
        return a.value <= b.value;
    }
};

struct access {
    static size_t getVectorSize();
    static double getAdjoint(int id, size_t direction);
    static void resetAdjoint(int id, size_t direction);
    static void updateAdjoint(int id, size_t direction, double adjoint);
    static double getPrimal(int id);
    static void setPrimal(int id, double value);
};

struct traits {
    using Type = number;
    using Real = double;
    using Identifier = int;
    static constexpr bool has_primals = true;
    static const void *tape();
    static bool is_recording();
    static double value(const number &x);
    static int identifier(const number &x);
    static void set_passive(number &x, double value);
    static int set_active(number &x, double value);
    template <class Function> static bool record_during(Function function)
    {
        function();
        return true;
    }
    template <class Steps> static void push(void *step)
    {
        access any;
        Steps::reverse(step, any);
        Steps::forward(step, any);
    }
};
} // namespace stub

template class adjx::ampi::recording_tool<stub::traits>;
