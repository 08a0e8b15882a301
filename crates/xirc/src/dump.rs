//! Text for the results of stages that have none of their own.

use std::fmt::{self, Display};

use coro_analysis::Certificate;
use x64_alloc::Logical;
use x64_image::Image;
use x64_target::Plan;
use xir_core::entity::EntityRef;

/// The most transitions that a dump or a report lists.
pub(crate) const MOST_LISTED: usize = 1 << 22;

/// Its seal, its counts, and a line for each transition.
pub(crate) fn certificate(certificate: &Certificate) -> impl Display {
    fmt::from_fn(|f| {
        let source = certificate.module();
        writeln!(f, "seal {}\nwidened {}", certificate.seal(), certificate.widened())?;
        let census = certificate.census();
        writeln!(f, "states {}\nchosen arms {}", census.states, census.chosen_arms)?;
        let Some(transitions) = certificate.transitions_within(MOST_LISTED) else {
            return writeln!(f, "more than {MOST_LISTED} transitions");
        };
        for edge in transitions {
            write!(f, "{}->{}", edge.from.name(source), source.tokens[edge.to])?;
            writeln!(
                f,
                "{}{}",
                if edge.suspends { " suspend" } else { "" },
                if edge.transfers { " transfer" } else { "" }
            )?;
        }
        Ok(())
    })
}

/// For each block: its region, what is live into it, and the frontier that each of its edges crosses.
pub(crate) fn logical(plan: &Plan, logical: &Logical) -> impl Display {
    fmt::from_fn(|f| {
        for (routine, state) in plan.routines.values().zip(logical.routines.values()) {
            writeln!(f, "@{}: parts start at {:?}, pinned {:?}", routine.name, state.cuts, state.pinned)?;
            for (label, block) in &routine.blocks {
                let at = label.index();
                write!(f, "  {label}: region {}, live {:?}", state.regions[at], &state.live_in[at])?;
                for (edge, frontier) in block.term.edges().iter().zip(&state.frontiers[at]) {
                    match frontier {
                        Some(frontier) => write!(f, ", to {} across {frontier:?}", edge.to)?,
                        None => write!(f, ", to {}", edge.to)?,
                    }
                }
                writeln!(f)?;
            }
        }
        Ok(())
    })
}

/// The bytes of each site, as the encoder wrote them and before any check.
pub(crate) fn image(plan: &Plan, image: &Image) -> impl Display {
    fmt::from_fn(|f| {
        for (routine, code) in plan.routines.values().zip(&image.routines) {
            writeln!(f, "@{}:", routine.name)?;
            for (kind, span) in code.spans() {
                write!(f, "  {:6x} {:12}", span.start, format!("{kind:?}"))?;
                let bytes = image.bytes.get(span.start as usize..span.end as usize).unwrap_or_default();
                bytes.iter().try_for_each(|byte| write!(f, " {byte:02x}"))?;
                writeln!(f)?;
            }
        }
        Ok(())
    })
}

/// The module after each pass of `coro-prepare` that changes it.
pub(crate) fn prepare(certificate: &Certificate) -> String {
    let (mut text, mut last) = (String::new(), String::new());
    let prepared = coro_prepare::prepare_observed(certificate, |pass, module| {
        let printed = module.to_string();
        if printed != last {
            text += &format!(";; after {}\n{printed}", pass.name());
            last = printed;
        }
    });
    prepared.err().map_or(text.clone(), |error| format!("{text};; {error}\n"))
}
