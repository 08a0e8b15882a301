//! Line tables: the metadata that `!dbg` refers to. A module without sources has none.

use std::collections::HashMap;
use std::fmt::{self, Display};

use xir_core::{Function, Module, Pos};

use crate::syntax::quoted;

/// A metadata node.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Node(usize);

impl Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "!{}", self.0)
    }
}

/// What ends an instruction: its `DILocation`, if the module has line tables.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Location(Option<Node>);

impl Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.map_or(Ok(()), |node| write!(f, ", !dbg {node}"))
    }
}

/// A function's `DISubprogram`, and the source that it is said to be in.
#[derive(Clone, Copy)]
pub(crate) struct Subprogram {
    pub(crate) node: Node,
    file: Node,
}

pub(crate) struct LineTables {
    text: String,
    next: usize,
    /// The nodes that are not `distinct`, each made once.
    known: HashMap<String, Node>,
    files: Vec<Node>,
    unit: Node,
}

impl LineTables {
    /// The tables of `module`, whose nodes are numbered from `first`.
    pub(crate) fn new(module: &Module, first: usize) -> Option<Self> {
        let (text, known, files) = Default::default();
        let mut this = Self { text, next: first, known, files, unit: Node(0) };
        for source in &module.sources {
            let name = quoted(source.as_bytes());
            let file = this.shared(format!(r#"!DIFile(filename: {name}, directory: "")"#));
            this.files.push(file);
        }
        let file = *this.files.first()?;
        this.unit = this.add(&format!(
            r#"distinct !DICompileUnit(language: DW_LANG_C11, file: {file}, producer: "xirc", emissionKind: LineTablesOnly)"#
        ));
        let version = this.add(r#"!{i32 2, !"Debug Info Version", i32 3}"#);
        put!(this.text, "!llvm.dbg.cu = !{{{}}}\n!llvm.module.flags = !{{{version}}}", this.unit);
        Some(this)
    }

    /// Describes `func`, which is said to begin at its first position.
    pub(crate) fn subprogram(&mut self, func: &Function) -> Subprogram {
        let positions =
            |block: &xir_core::BlockData| block.insts.iter().find_map(|inst| inst.pos).or(block.term_pos);
        let first = func.blocks.values().find_map(positions);
        let (file, line) = first.map_or((self.files[0], 0), |pos| (self.file(pos), pos.line()));
        let (name, unit) = (quoted(func.name.as_bytes()), self.unit);
        let ty = self.shared("!DISubroutineType(types: !{})".into());
        let node = self.add(&format!(
            "distinct !DISubprogram(name: {name}, scope: {file}, file: {file}, line: {line}, type: {ty}, \
             scopeLine: {line}, spFlags: DISPFlagDefinition, unit: {unit})"
        ));
        Subprogram { node, file }
    }

    /// `pos` within `function`. Code that has no position is at line 0, which debuggers step over.
    pub(crate) fn location(&mut self, function: Subprogram, pos: Option<Pos>) -> Location {
        let (line, column) = pos.map_or((0, 0), |pos| (pos.line(), pos.column()));
        let scope = match pos.map(|pos| self.file(pos)).filter(|&file| file != function.file) {
            Some(file) => self.shared(format!(
                "!DILexicalBlockFile(scope: {}, file: {file}, discriminator: 0)",
                function.node
            )),
            None => function.node,
        };
        Location(Some(self.shared(format!("!DILocation(line: {line}, column: {column}, scope: {scope})"))))
    }

    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    fn file(&self, pos: Pos) -> Node {
        self.files[usize::from(pos.source().get()) - 1]
    }

    fn shared(&mut self, text: String) -> Node {
        if let Some(&node) = self.known.get(&text) {
            return node;
        }
        let node = self.add(&text);
        self.known.insert(text, node);
        node
    }

    fn add(&mut self, text: &str) -> Node {
        let node = Node(self.next);
        self.next += 1;
        put!(self.text, "{node} = {text}");
        node
    }
}
