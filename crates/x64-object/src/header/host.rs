//! The functions that the user supplies, and the C that calls them: externs, and handlers of Extensions.

use std::collections::HashMap;

use coro_abi::c::{self, Frame, Names};
use coro_abi::{Binding, Boundary, Extension, Interface};
use x64_decode_check::{Param, Signature};
use xir_core::{Access, Lifetime, Scalar};

use crate::{Error, Writer};

type Bindings = Vec<(Access, Scalar)>;

#[derive(Default)]
pub(super) struct Host<'a> {
    names: Names,
    /// One function serves all the Extensions that agree in name and bindings.
    handlers: HashMap<(&'a str, Bindings), String>,
    /// A prototype for each function.
    pub(super) supplied: String,
}

impl<'a> Host<'a> {
    /// A `case` for each of the code's externs, which finds its arguments in `words` and leaves its results there.
    pub(super) fn calls(&mut self, writer: &Writer<'a>) -> Result<String, Error> {
        let boundaries = writer.roots.iter().flat_map(|root| root.boundaries());
        let boundaries: HashMap<_, _> = boundaries.map(|it| (it.symbol(), it)).collect();
        let case = |(number, signature): (usize, &Signature)| {
            let body = match boundaries.get(signature.name.as_str()) {
                Some(boundary) => self.boundary(boundary),
                None => {
                    let direct = writer.c_externs.contains(&*signature.name);
                    self.call(signature, direct).ok_or_else(|| Error::Parameter(signature.name.clone()))?
                }
            };
            Ok(format!("    case {number}: {{\n{}        break;\n    }}\n", indented(8, &body)))
        };
        writer.code.externs().iter().enumerate().map(case).collect()
    }

    /// A `case` for each token that has `queued` or `resumed` Extensions.
    pub(super) fn on_frames(&mut self, interface: &'a Interface, frame: Frame) -> String {
        let mut cases = String::new();
        for (token, number) in interface.tokens().iter().zip(1..).filter(|it| !it.0.extensions().is_empty()) {
            let blocks: String = token.extensions().iter().map(|ext| self.on_frame(ext, frame)).collect();
            cases += &format!("    case {number}:\n{blocks}        break;\n");
        }
        cases
    }

    fn on_frame(&mut self, ext: &'a Extension, frame: Frame) -> String {
        let field = |at: usize| ext.bindings()[at].field();
        let bindings: Bindings =
            ext.bindings().iter().map(|it: &Binding| (it.access(), it.field().ty())).collect();
        let body = self.handle(
            ext.name(),
            bindings.clone(),
            |at| frame.load(field(at)),
            |at, it| frame.store(field(at), it),
        );
        let when = if ext.lifetime() == Lifetime::Queued { "queued" } else { "!queued" };
        let block = format!("        if ({when} && !context->stop) {{\n{}        }}\n", indented(12, &body));
        if ext.lifetime() == Lifetime::Queued || !bindings.iter().any(|(access, _)| access.writes()) {
            return block;
        }
        // A host that sets the bindings itself, while the frame waits, can do without the handler.
        format!("#ifndef $_no_{}\n{block}#endif\n", self.handlers[&(ext.name(), bindings)])
    }

    fn boundary(&mut self, boundary: &'a Boundary) -> Vec<String> {
        let ty = |at: usize| boundary.bindings()[at].1;
        let (mut reads, mut writes) = (words(), words());
        let read = |at| c::value(ty(at), &reads());
        let write = |at, value: &str| format!("{} = {}", writes(), c::word(ty(at), value));
        self.handle(boundary.name(), boundary.bindings().to_vec(), read, write)
    }

    /// Statements that read all the bindings, run the handler, and write the bindings in order.
    fn handle(
        &mut self,
        name: &'a str,
        bindings: Bindings,
        mut read: impl FnMut(usize) -> String,
        mut write: impl FnMut(usize, &str) -> String,
    ) -> Vec<String> {
        let (mut body, mut after, mut params, mut args) =
            (Vec::new(), Vec::new(), String::new(), String::new());
        for (at, &(access, scalar)) in bindings.iter().enumerate() {
            let (ty, local) = (c::ty(scalar), format!("b{at}"));
            let (star, address) = if access.writes() { ("*", "&") } else { ("", "") };
            body.push(format!("{ty} {local} = {}", if access.reads() { read(at) } else { "0".into() }));
            after.extend(access.writes().then(|| write(at, &local)));
            params += &format!(", {ty} {star}{access}_{at}");
            args += &format!(", {address}{local}");
        }
        let function = self.handlers.entry((name, bindings)).or_insert_with(|| {
            let function = self.names.fresh(&format!("handler_{name}"));
            self.supplied +=
                &format!("void $_{function}($_context *context{params}); /* ext {} */\n", c::text(name));
            function
        });
        body.push(format!("$_{function}(context{args})"));
        [body, after].concat()
    }

    /// Statements that call an extern. One result is returned; several are written through pointers.
    ///
    /// A `direct` extern is the C function of its own name, which takes no context. It is declared under a private
    /// name, so that it cannot clash with the declaration in its own header.
    fn call(&mut self, signature: &Signature, direct: bool) -> Option<Vec<String>> {
        let (mut params, mut args, mut next) = (Vec::new(), Vec::new(), words());
        if !direct {
            params.push("$_context *context".to_owned());
            args.push("context".to_owned());
        }
        for (at, param) in signature.params.iter().enumerate() {
            let (param, arg) = match *param {
                Param::Scalar(scalar) => (format!("{} arg_{at}", c::ty(scalar)), c::value(scalar, &next())),
                Param::Ref(_, bytes) => {
                    (format!("void *arg_{at} /* {bytes} bytes */"), format!("(void *)(uintptr_t){}", next()))
                }
                Param::Buf(scalar) => {
                    let ty = c::element(scalar);
                    (
                        format!("{ty} *arg_{at}, size_t len_{at}"),
                        format!("({ty} *)(uintptr_t){}, {}", next(), next()),
                    )
                }
                _ => return None,
            };
            params.push(param);
            args.push(arg);
        }
        let function =
            self.names.fresh(&format!("extern_{}", signature.name)) + if direct { "_" } else { "" };
        let call = |args: &[String]| format!("$_{function}({})", args.join(", "));
        let (returns, body) = if let [scalar] = signature.results[..] {
            (c::ty(scalar), vec![format!("words[0] = {}", c::word(scalar, &call(&args)))])
        } else {
            let (mut body, mut after) = (Vec::new(), Vec::new());
            for (at, &scalar) in signature.results.iter().enumerate() {
                body.push(format!("{} r{at} = 0", c::ty(scalar)));
                after.push(format!("words[{at}] = {}", c::word(scalar, &format!("r{at}"))));
                params.push(format!("{} *result_{at}", c::ty(scalar)));
                args.push(format!("&r{at}"));
            }
            ("void", [body, vec![call(&args)], after].concat())
        };
        let name = c::text(&signature.name);
        let params = if params.is_empty() { "void".into() } else { params.join(", ") };
        let label = if direct { format!(" __asm__(\"{name}\")") } else { String::new() };
        self.supplied += &format!("{returns} $_{function}({params}){label}; /* extern {name} */\n");
        Some(body)
    }
}

/// Gives `words[0]`, `words[1]` and so on.
fn words() -> impl FnMut() -> String {
    let mut count = 0;
    move || {
        count += 1;
        format!("words[{}]", count - 1)
    }
}

fn indented(by: usize, statements: &[String]) -> String {
    statements.iter().map(|statement| format!("{:by$}{statement};\n", "")).collect()
}
