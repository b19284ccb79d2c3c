// The Traits of recording.hpp for CoDiPack 1.9, 2 and 3.
#ifndef ADJX_MEDI_CODIPACK_HPP
#define ADJX_MEDI_CODIPACK_HPP

#include "recording.hpp"

#include <typeinfo>

// CoDiPack 2 and 3 define their version only after they have included this.
#if __has_include(<codi/adjointInterface.hpp>)
#define ADJX_MEDI_CODIPACK_1 1
#include <codi/adjointInterface.hpp>
#else
#define ADJX_MEDI_CODIPACK_1 0
namespace codi
{
template <class Tape> struct ExternalFunction;
}
#endif

namespace adjx
{
namespace ampi
{

// Calls the methods of the usual access by their own names, so that a loop inlines them.
template <class Usual, class Real, class Identifier> struct direct_access {
    Usual &usual;

    size_t getVectorSize() const
    {
        return usual.Usual::getVectorSize();
    }
    Real getAdjoint(Identifier id, size_t direction)
    {
        return usual.Usual::getAdjoint(id, direction);
    }
    void resetAdjoint(Identifier id, size_t direction)
    {
        usual.Usual::resetAdjoint(id, direction);
    }
    void updateAdjoint(Identifier id, size_t direction, const Real &adjoint)
    {
        usual.Usual::updateAdjoint(id, direction, adjoint);
    }
};

#if ADJX_MEDI_CODIPACK_1

template <class Number> struct codipack_names {
    using Tape = typename Number::TapeType;
    using Identifier = typename Number::GradientData;
    using Gradient = typename Number::GradientValue;
    using Access = codi::AdjointInterface<typename Number::Real, Identifier>;

    static Tape &own_tape()
    {
        return Number::getGlobalTape();
    }
    static Identifier identifier(const Number &number)
    {
        return number.getGradientData();
    }
    static constexpr bool restores_primals()
    {
        return Tape::RequiresPrimalReset;
    }
    static typename Number::Real register_output(Number &number)
    {
        return own_tape().registerExtFunctionOutput(number);
    }
    static void set_primal(Identifier id, const typename Number::Real &value)
    {
        own_tape().primalValue(id) = value;
    }
    template <class Steps> static void push_function(void *step)
    {
        own_tape().pushExternalFunctionHandle(
            [](void *, void *data, void *access) {
                Steps::reverse(data, *static_cast<Access *>(access));
            },
            step, [](void *, void *data) { Steps::drop(data); },
            [](void *, void *data, void *access) {
                Steps::forward(data, *static_cast<Access *>(access));
            },
            [](void *, void *data, void *access) {
                Steps::primal(data, *static_cast<Access *>(access));
            });
    }
};

template <class Tape>
auto has_primals(int) -> decltype(std::declval<Tape &>().primalValue(0), std::true_type());

#else

template <class Number> struct codipack_names {
    using Tape = typename Number::Tape;
    using Identifier = typename Number::Identifier;
    using Gradient = typename Number::Gradient;

    static Tape &own_tape()
    {
        return Number::getTape();
    }
    static Identifier identifier(const Number &number)
    {
        return number.getIdentifier();
    }
    static constexpr bool restores_primals()
    {
        return Tape::RequiresPrimalRestore;
    }
    static typename Number::Real register_output(Number &number)
    {
        return own_tape().registerExternalFunctionOutput(number);
    }
    static void set_primal(Identifier id, const typename Number::Real &value)
    {
        own_tape().primal(id) = value;
    }
    template <class Steps> static void push_function(void *step)
    {
        using Function = codi::ExternalFunction<Tape>;
        using Access = typename Function::VectorAccess;
        own_tape().pushExternalFunction(Function::create(
            [](Tape *, void *data, Access *access) { reverse<Steps>(data, *access); }, step,
            [](Tape *, void *data) { Steps::drop(data); },
            [](Tape *, void *data, Access *access) { Steps::forward(data, *access); },
            [](Tape *, void *data, Access *access) { Steps::primal(data, *access); }));
    }

private:
    template <class Steps, class Access> static void reverse(void *step, Access &access)
    {
        using Usual = typename std::remove_pointer<decltype(own_tape().createVectorAccess())>::type;
        if (typeid(access) != typeid(Usual))
            return Steps::reverse(step, access);
        direct_access<Usual, typename Number::Real, Identifier> direct{
            static_cast<Usual &>(access)};
        Steps::reverse(step, direct);
    }
};

template <class Tape> std::integral_constant<bool, Tape::HasPrimalValues> has_primals(int);

#endif

template <class Tape> std::false_type has_primals(...);

template <class Number> struct codipack : codipack_names<Number> {
    using names = codipack_names<Number>;
    using Type = Number;
    using Real = typename Number::Real;
    static constexpr bool has_primals = decltype(ampi::has_primals<typename names::Tape>(0))::value;

    static const void *tape()
    {
        return &names::own_tape();
    }

    static bool is_recording()
    {
        return names::own_tape().isActive();
    }

    static const Real &value(const Number &number)
    {
        return number.getValue();
    }

    static void set_passive(Number &number, const Real &value)
    {
        names::own_tape().deactivateValue(number);
        number.value() = value;
    }

    static typename names::Identifier set_active(Number &number, const Real &value)
    {
        make_output(number, value, std::integral_constant<bool, names::restores_primals()>());
        return names::identifier(number);
    }

    template <class Function> static bool record_during(Function function)
    {
        auto before = names::own_tape().getPosition(); // CoDiPack 1 cannot compare a const one
        function();
        return before != names::own_tape().getPosition();
    }

    template <class Steps> static void push(void *step)
    {
        while_recording([step] { names::template push_function<Steps>(step); });
    }

private:
    // A recorded request needs its completion, even if the tape has been made passive since.
    template <class Function> static void while_recording(Function function)
    {
        const bool was_recording = is_recording();
        if (!was_recording)
            names::own_tape().setActive();
        function();
        if (!was_recording)
            names::own_tape().setPassive();
    }

    static void make_output(Number &number, const Real &value, std::false_type /*restores*/)
    {
        number.value() = value;
        names::register_output(number);
    }

    // This tape reuses identifiers and keeps a value for each. Its sweeps and resetTo need the
    // value that the number overwrites, and resetTo restores only what statements have overwritten.
    // So a statement, a negation, writes the value. Its derivative never counts, because the step
    // that follows it takes the number's adjoint, and sets its tangent and its replayed value.
    // registerInput would overwrite nothing, but it takes an identifier that has never been used,
    // and each evaluation and reset costs time for every identifier that there has ever been.
    static void make_output(Number &number, const Real &value, std::true_type /*restores*/)
    {
        number.value() = -value;
        // A statement is recorded only if it has an active operand.
        if (names::identifier(number) == typename names::Identifier()) {
            const Real overwritten = names::register_output(number);
            names::set_primal(names::identifier(number), overwritten);
        }
        while_recording([&number] { number = -number; });
    }
};

// A forward type has its tangent where a reverse one has its identifier.
template <class Number>
using is_forward = std::is_same<typename codipack_names<Number>::Identifier,
                                typename codipack_names<Number>::Gradient>;

// Whether a value is doubles and nothing else.
template <class Real, bool = std::is_arithmetic<Real>::value>
struct is_dual : std::is_same<Real, double> {
};
template <class Real>
struct is_dual<Real, false>
    : std::integral_constant<bool, is_forward<Real>::value && is_dual<typename Real::Real>::value> {
};

// Tapes that only check tags have no positions, and keep nothing.
template <class Tape>
auto has_positions(int)
    -> std::integral_constant<bool, !std::is_empty<typename Tape::Position>::value>;
template <class Tape> std::false_type has_positions(...);

template <class Number> tool *make_tool(std::true_type /*has_tape*/)
{
    return new recording_tool<codipack<Number>>;
}

template <class Number> tool *make_tool(std::false_type /*has_tape*/)
{
    return new tool(0, arithmetic<Number>::functions());
}

// It outlives every datatype, request and tape.
template <class Number> tool *codipack_tool()
{
    using Real = typename Number::Real;
    static_assert(
        is_dual<Real>::value || std::is_same<Real, float>::value,
        "adjx-medi takes CoDiPack types over double, float, or forward types over double");
    static tool *const only =
        make_tool<Number>(decltype(has_positions<typename codipack_names<Number>::Tape>(0))());
    return only;
}

} // namespace ampi
} // namespace adjx

#endif
