//! An explanation as text and as a graph.

use std::fmt;

use super::report::{Explanation, Kept, Waiting};
use crate::source_map::Home;

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (total, bound) = (bytes(self.frame_bytes), bytes(self.lower_bound));
        writeln!(f, "frame of @{}: {total}; lower bound {bound}", self.root)?;
        writeln!(f, "token at offset {}, {}", offset(self.token), size(self.token))?;
        self.tokens.iter().try_for_each(|waiting| section(f, "at", waiting))?;
        self.calls.iter().try_for_each(|waiting| section(f, "during", waiting))?;
        if self.omits_transitions {
            return writeln!(f, "\nthere are too many transitions to list");
        }
        if self.transitions.is_empty() {
            return Ok(());
        }
        let head = ["transition", "live", "stored", "loaded", "bytes stored"].map(String::from);
        let rows = self.transitions.iter().map(|way| {
            let count = |count: usize| if way.transfer { "-".to_owned() } else { count.to_string() };
            let stored =
                if way.transfer { "none: a transfer".to_owned() } else { way.stored_bytes.to_string() };
            let name = format!("{}->{}", way.from, way.to);
            [name, count(way.live.len()), count(way.stored.len()), count(way.loaded.len()), stored]
        });
        writeln!(f)?;
        table(f, "", &std::iter::once(head).chain(rows).collect::<Vec<_>>())
    }
}

impl Explanation {
    /// The transitions as a Graphviz graph, with the bytes stored on each edge. A transfer is dashed.
    pub fn dot(&self) -> String {
        let title = format!("@{}: {}", self.root, bytes(self.frame_bytes));
        let mut lines = vec![format!("label={};", quoted(&title)), "\"entry\" [shape=box];".to_owned()];
        lines.extend(self.tokens.iter().map(|token| {
            let label = format!("{}\n{}", token.name, bytes(token.bytes));
            format!("{} [label={}];", quoted(&token.name), quoted(&label))
        }));
        lines.extend(self.transitions.iter().map(|way| {
            let style = if way.transfer { ", style=dashed" } else { "" };
            let label = quoted(&bytes(way.stored_bytes));
            format!("{} -> {} [label={label}{style}];", quoted(&way.from), quoted(&way.to))
        }));
        format!("digraph {} {{\n  {}\n}}\n", quoted(&self.root), lines.join("\n  "))
    }
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}

fn section(f: &mut fmt::Formatter<'_>, preposition: &str, waiting: &Waiting) -> fmt::Result {
    writeln!(f, "\n{preposition} {}: {}", waiting.name, bytes(waiting.bytes))?;
    if waiting.values.is_empty() {
        return Ok(());
    }
    let row = |kept: &Kept| {
        let position = kept.position.as_ref().map(|position| format!(" ({position})")).unwrap_or_default();
        [
            offset(kept.home),
            size(kept.home),
            kept.name.clone(),
            kept.ty.clone(),
            kept.reason.clone() + &position,
        ]
    };
    let head = ["offset", "size", "value", "type", "kept by"].map(String::from);
    table(f, "  ", &std::iter::once(head).chain(waiting.values.iter().map(row)).collect::<Vec<_>>())
}

fn table(f: &mut fmt::Formatter<'_>, indent: &str, rows: &[[String; 5]]) -> fmt::Result {
    // One long cell does not push all the others aside.
    let width = |at: usize| rows.iter().map(|row| row[at].chars().count()).filter(|&width| width <= 40).max();
    let widths: [usize; 4] = std::array::from_fn(|at| width(at).unwrap_or(0));
    for row in rows {
        f.write_str(indent)?;
        row.iter().zip(widths).try_for_each(|(cell, width)| write!(f, "{cell:width$}  "))?;
        writeln!(f, "{}", row[4])?;
    }
    Ok(())
}

fn bytes(count: u32) -> String {
    counted(count, "byte")
}

fn counted(count: u32, unit: &str) -> String {
    format!("{count} {unit}{}", if count == 1 { "" } else { "s" })
}

/// `BYTE`, or `BYTE.BIT` for less than a byte.
fn offset(home: Home) -> String {
    match home {
        Home::Frame { offset, shift, bits: 0..8, .. } => format!("{offset}.{shift}"),
        Home::Frame { offset, .. } => offset.to_string(),
        Home::Recomputed | Home::Caller => "-".to_owned(),
    }
}

fn size(home: Home) -> String {
    match home {
        Home::Frame { bits: bits @ 0..8, .. } => counted(bits, "bit"),
        Home::Frame { bits, in_place: false, .. } => bytes(bits / 8),
        Home::Frame { bits, .. } => bytes(bits / 8) + ", in place",
        Home::Recomputed => "recomputed".to_owned(),
        Home::Caller => "in the caller".to_owned(),
    }
}
