//! The names of Rust and C++ functions, as a person would say them.

use std::fmt::{self, Write};

/// The most characters in a name.
const LONGEST: usize = 100;

/// `name`, demangled, and without parameters, generic arguments or a hash. Linkers leave names mangled or not.
pub(crate) fn short(name: &str) -> String {
    let mut demangled = Bounded(String::new());
    let known = match rustc_demangle::try_demangle(name) {
        Ok(rust) => write!(demangled, "{rust:#}").is_ok(),
        // Without the prefix, a C name such as `f` would be read as a type.
        Err(_) if name.starts_with("_Z") => cpp_demangle::Symbol::new(name).is_ok_and(|cpp| {
            let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
            cpp.structured_demangle(&mut demangled, &options).is_ok()
        }),
        Err(_) => false,
    };
    let mut short = without_arguments(without_hash(if known { &demangled.0 } else { name }));
    if let Some((end, _)) = short.char_indices().nth(LONGEST) {
        short.replace_range(end.., "...");
    }
    if short.is_empty() { name.chars().take(LONGEST).collect() } else { short }
}

/// Text that refuses to grow long. Substitutions let a short symbol spell a huge name.
struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > 1 << 14 { Err(fmt::Error) } else { Ok(()) }
    }
}

fn without_hash(name: &str) -> &str {
    let is_hash = |hash: &str| hash.len() == 16 && hash.bytes().all(|digit| digit.is_ascii_hexdigit());
    name.rsplit_once("::h").filter(|(_, hash)| is_hash(hash)).map_or(name, |(path, _)| path)
}

/// Leaves out what is in brackets, but for an operator's own and those of Rust's `<T as Trait>::f`.
fn without_arguments(name: &str) -> String {
    let name = name.replace("(anonymous namespace)::", "");
    let (mut short, mut depth, mut rest) = (String::new(), 0_usize, name.trim_end_matches(" const"));
    while let Some(next) = rest.chars().next() {
        let operator = ["()", "<=>", "<<", "<"].into_iter().find(|it| rest.starts_with(it));
        let len = match (next, operator) {
            (_, Some(operator)) if depth == 0 && short.ends_with("operator") => {
                short.push_str(operator);
                operator.len()
            }
            ('-', _) if depth > 0 && rest.starts_with("->") => 2,
            ('<' | '(', _) if !short.is_empty() => {
                depth += 1;
                1
            }
            ('>' | ')', _) if depth > 0 => {
                depth -= 1;
                1
            }
            _ => {
                short.extend((depth == 0).then_some(next));
                next.len_utf8()
            }
        };
        rest = &rest[len..];
    }
    short.replace("::::", "::").trim_end_matches("::").into()
}

#[cfg(test)]
mod tests {
    use super::short;

    #[test]
    fn names_are_demangled_and_short() {
        for (name, expected) in [
            ("f", "f"),
            ("_Z", "_Z"),
            ("_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write"),
            ("core::fmt::write::h0123456789abcdef", "core::fmt::write"),
            ("_RNvNtCs1234_7mycrate3foo3bar", "mycrate::foo::bar"),
            ("<alloc::vec::Vec<T> as core::ops::Drop>::drop", "<alloc::vec::Vec as core::ops::Drop>::drop"),
            ("core::ptr::drop_in_place::<fn() -> u8>", "core::ptr::drop_in_place"),
            ("_ZNSt3__26vectorIiNS_9allocatorIiEEE9push_backERKi", "std::__2::vector::push_back"),
            ("(anonymous namespace)::Pass<a<b>>::run(int (*)(int)) const", "Pass::run"),
            ("Id::operator<(Id const&) const", "Id::operator<"),
            ("Less<int>::operator()(int, int)", "Less::operator()"),
            ("Ptr::operator->()", "Ptr::operator->"),
        ] {
            assert_eq!(short(name), expected);
        }
        assert_eq!(short(&"é".repeat(500)).chars().count(), 103);
    }
}
