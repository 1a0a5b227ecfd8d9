// What TestHeadersAgree needs to compare Go's signatures with those in NVIDIA's headers.
#include <cublasLt.h>
#include <cuda.h>
#include <nccl.h>

#include <string_view>
#include <type_traits>

using namespace std;

#define QUOTED(name) #name
#define SYMBOL(name) string_view(QUOTED(name))  // after cuda.h's renaming

struct Address;
struct Opaque;
struct Text;
template <class T> struct To;
template <int size> struct Integer;
template <int size, int alignment> struct Struct;

template <class Go, class C> constexpr bool same = is_same_v<Go, C>;
template <class C> constexpr bool same<Address, C> = is_pointer_v<C> || is_same_v<C, CUdeviceptr>;
template <class C> constexpr bool same<Opaque, C> = is_pointer_v<C>;
template <class C> constexpr bool same<Text, C> = is_same_v<C, const char*> || is_same_v<C, const void*>;
template <class T, class C> constexpr bool same<To<T>, C*> = same<T, remove_const_t<C>>;
template <int size, class C> constexpr bool same<Integer<size>, C> = (is_integral_v<C> || is_enum_v<C>) && sizeof(C) == size;
template <int size, int alignment, class C>
constexpr bool same<Struct<size, alignment>, C> = is_class_v<C> && sizeof(C) == size && alignof(C) == alignment;

template <class GoResult, class... Go, class Result, class... C>
constexpr bool agrees(Result (*)(C...)) { return same<GoResult, Result> && (same<Go, C> && ...); }
