// A small tape of Jacobians, so that MeDiPack's interface can be tested without CoDiPack.
#pragma once

#include <medi/adjx/recording.hpp>
#include <medi/medi.hpp>

#include <functional>

namespace toy
{

struct dual {
    double v = 0, d = 0;
    dual(double value = 0, double tangent = 0) : v(value), d(tangent)
    {
    }
    double &value()
    {
        return v;
    }
    double &gradient()
    {
        return d;
    }
    friend dual operator+(dual a, dual b)
    {
        return {a.v + b.v, a.d + b.d};
    }
    friend dual operator*(dual a, dual b)
    {
        return {a.v * b.v, a.d * b.v + a.v * b.d};
    }
    friend bool operator<(dual a, dual b)
    {
        return a.v < b.v;
    }
    friend bool operator<=(dual a, dual b)
    {
        return a.v <= b.v;
    }
};

template <class Value> struct number;

template <class Real> struct tape {
    struct statement {
        int a, b;
        Real by_a, by_b;
        std::function<void(tape &)> reverse, forward;
        std::function<void()> drop;
    };
    // Statement i has the identifier i, and 0 is passive.
    std::vector<statement> statements{1};
    std::vector<Real> adjoints{1};
    bool is_active = false;

    int push(statement next)
    {
        statements.push_back(std::move(next));
        adjoints.emplace_back();
        return static_cast<int>(statements.size()) - 1;
    }
    void setActive()
    {
        is_active = true;
    }
    void setPassive()
    {
        is_active = false;
    }
    void registerInput(number<Real> &x)
    {
        x.id = push({});
    }
    void registerOutput(number<Real> &x)
    {
        x = x * 1.0;
    }
    size_t getPosition() const
    {
        return statements.size();
    }
    void evaluate(size_t end, size_t begin)
    {
        for (size_t i = end; i-- > begin;) {
            const statement &each = statements[i];
            if (each.reverse)
                each.reverse(*this);
            if (each.a == 0 && each.b == 0)
                continue;
            updateAdjoint(each.a, 0, each.by_a * adjoints[i]);
            updateAdjoint(each.b, 0, each.by_b * adjoints[i]);
            adjoints[i] = adjoints[0] = Real();
        }
    }
    void evaluate()
    {
        evaluate(getPosition(), 1);
    }
    void evaluateForward()
    {
        for (size_t i = 1; i < statements.size(); i++) {
            const statement &each = statements[i];
            if (each.forward)
                each.forward(*this);
            if (each.a != 0 || each.b != 0)
                adjoints[i] = each.by_a * adjoints[each.a] + each.by_b * adjoints[each.b];
        }
    }
    void clearAdjoints()
    {
        std::fill(adjoints.begin(), adjoints.end(), Real());
    }
    void resetTo(size_t position, bool /*clears_adjoints*/)
    {
        for (; statements.size() > position; statements.pop_back(), adjoints.pop_back())
            if (statements.back().drop)
                statements.back().drop();
    }
    void reset()
    {
        resetTo(1, true);
    }

    static size_t getVectorSize()
    {
        return 1;
    }
    Real getAdjoint(int id, size_t /*direction*/)
    {
        return adjoints[id];
    }
    void resetAdjoint(int id, size_t /*direction*/)
    {
        adjoints[id] = Real();
    }
    void updateAdjoint(int id, size_t /*direction*/, Real adjoint)
    {
        adjoints[id] = adjoints[id] + adjoint;
    }
    static Real getPrimal(int /*id*/)
    {
        std::abort();
    }
    static void setPrimal(int /*id*/, Real /*value*/)
    {
        std::abort();
    }
};

template <class Value> struct number {
    using Real = Value;
    Real v;
    int id = 0;

    template <class From = double, class = decltype(Real(From()))> number(From value = 0) : v(value)
    {
    }
    static tape<Real> &getTape()
    {
        static thread_local tape<Real> only;
        return only;
    }
    Real &value()
    {
        return v;
    }
    Real &gradient()
    {
        return getTape().adjoints[id];
    }
    int getIdentifier() const
    {
        return id;
    }
    static number result(Real value, const number &a, Real by_a, const number &b, Real by_b)
    {
        number made(value);
        if (getTape().is_active && (a.id != 0 || b.id != 0))
            made.id = getTape().push({a.id, b.id, by_a, by_b, {}, {}, {}});
        return made;
    }
    friend number operator+(const number &a, const number &b)
    {
        return result(a.v + b.v, a, 1, b, 1);
    }
    friend number operator*(const number &a, const number &b)
    {
        return result(a.v * b.v, a, b.v, b, a.v);
    }
    friend bool operator<=(const number &a, const number &b)
    {
        return a.v <= b.v;
    }
};

template <class Value> struct traits {
    using Type = number<Value>;
    using Real = Value;
    using Identifier = int;
    static constexpr bool has_primals = false;

    static const void *tape()
    {
        return &Type::getTape();
    }
    static bool is_recording()
    {
        return Type::getTape().is_active;
    }
    static Real value(const Type &x)
    {
        return x.v;
    }
    static int identifier(const Type &x)
    {
        return x.id;
    }
    static void set_passive(Type &x, Real value)
    {
        x = Type(value);
    }
    static int set_active(Type &x, Real value)
    {
        x = Type(value);
        Type::getTape().registerInput(x);
        return x.id;
    }
    template <class Function> static bool record_during(Function function)
    {
        const size_t before = Type::getTape().getPosition();
        function();
        return before != Type::getTape().getPosition();
    }
    template <class Steps> static void push(void *step)
    {
        using access = toy::tape<Real>;
        Type::getTape().push({0, 0, 0, 0, [step](access &on) { Steps::reverse(step, on); },
                              [step](access &on) { Steps::forward(step, on); },
                              [step] { Steps::drop(step); }});
    }
};

template <class Real> adjx::ampi::tool *tool_for(const number<Real> * /*type*/)
{
    static auto *const only = new adjx::ampi::recording_tool<traits<Real>>;
    return only;
}

inline adjx::ampi::tool *tool_for(const dual * /*type*/)
{
    static auto *const only = new adjx::ampi::tool(0, adjx::ampi::arithmetic<dual>::functions());
    return only;
}

template <class Number> struct mpi_types {
    MPI_Datatype bytes = make_bytes();
    medi::MpiTypeInterface own{
        adjx::ampi::single(bytes, sizeof(Number), tool_for(static_cast<Number *>(nullptr)))};
    medi::AMPI_Datatype MPI_TYPE = &own;
    medi::AMPI_Datatype MPI_INT_TYPE = medi::createPairType<Number>(&own);

    ~mpi_types()
    {
        medi::AMPI_Type_free(&MPI_INT_TYPE);
        MPI_Type_free(&bytes);
    }
    static MPI_Datatype make_bytes()
    {
        MPI_Datatype made = MPI_DATATYPE_NULL;
        MPI_Type_contiguous(sizeof(Number), MPI_BYTE, &made);
        MPI_Type_commit(&made);
        return made;
    }
};

} // namespace toy
