//! Holds the encoder's policy to its ADR.

use syn::{Expr, ExprLit, Item, Lit, Visibility};

use crate::rules::{ENCODER, POLICY_ADR, POLICY_CONST, POLICY_LABEL};
use crate::workspace::{Local, Workspace};
use crate::{Report, Rule, syntax};

pub(crate) fn check(workspace: &Workspace, report: &mut Report) {
    let Some(library) = workspace.member(ENCODER).and_then(Local::library) else { return };
    let file = library.src_path.as_std_path();
    let adr = workspace.root.join(POLICY_ADR);
    let text = std::fs::read_to_string(&adr).unwrap_or_default();
    let stated: Vec<_> = text.lines().filter_map(|line| line.trim().strip_prefix(POLICY_LABEL)).collect();
    let [stated] = stated[..] else {
        return report.add(Rule::Policy, &adr, 1, format!("expected one line `{POLICY_LABEL} VERSION`"));
    };
    let stated = stated.trim();
    let Some(root) = syntax::parse(file, report) else { return };
    let mut is_declared = false;
    for item in &root.items {
        let Item::Const(item) = item else { continue };
        if syntax::name(&item.ident) != POLICY_CONST || !matches!(item.vis, Visibility::Public(_)) {
            continue;
        }
        // Under a `cfg`, an import could supply another value.
        is_declared |= item.attrs.iter().all(|attribute| attribute.path().is_ident("doc"));
        if !matches!(&*item.expr, Expr::Lit(ExprLit { lit: Lit::Str(it), .. }) if it.value() == stated) {
            let message = format!("`{POLICY_CONST}` is not the literal {stated:?} that {POLICY_ADR} states");
            report.add(Rule::Policy, file, syntax::line(item.ident.span()), message);
        }
    }
    if !is_declared {
        report.add(Rule::Policy, file, 1, format!("expected an unconditional `pub const {POLICY_CONST}`"));
    }
}
