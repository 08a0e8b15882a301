//! Small programs on one line.

use coro_analysis::{Certificate, Error, Options, Transition, analyze};
use xir_core::Module;

/// Analyses `@main`. `|` ends a line, and `yield T` is a `suspend` with its `resume`.
pub(crate) fn certify(text: &str, options: &Options) -> Result<Certificate, Error> {
    let line = |line: &str| match line.trim().strip_prefix("yield ") {
        Some(token) => format!("suspend {token}\nafter_{token}:\nresume {token}\n"),
        None => format!("{line}\n"),
    };
    let module =
        Module::parse(&format!("xir 2\n{}", text.split(['|', '\n']).map(line).collect::<String>())).unwrap();
    analyze(&module, module.func("main").unwrap(), options)
}

pub(crate) fn names(module: &Module, relation: &[Transition]) -> String {
    let name = |way: &Transition| format!("{}>{}", way.from.name(module), module.tokens[way.to]);
    let mut names: Vec<_> = relation.iter().map(name).collect();
    names.sort();
    names.join(" ")
}

/// The relation of `@main`, which must be found without widening.
pub(crate) fn relation(text: &str) -> String {
    let certificate = certify(text, &Options::default()).unwrap();
    assert!(!certificate.widened());
    names(certificate.module(), certificate.transitions())
}

/// What `%test` can be after `body`.
pub(crate) fn outcomes(helpers: &str, body: &str) -> String {
    let relation = relation(&format!(
        "{helpers} | coro @main(%a: bool, %b: bool, %n: i32, %i: i64) {{ | start: | {body}
         br %test, yes, no | yes: | yield true | ret | no: | yield false | ret | }}"
    ));
    let can = |outcome: &&str| relation.contains(&format!(">{outcome}"));
    ["true", "false"].into_iter().filter(can).collect::<Vec<_>>().join(" ")
}
