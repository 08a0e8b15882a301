//! Functions and structured control flow. No function has parameters, and none returns early.

use hashbrown::HashMap;
use rspirv::dr::{self, Instruction, Operand};
use rspirv::spirv::{FunctionControl, LoopControl, Op, SelectionControl, StorageClass, Word};
use xir_core::Scalar;

use super::{Asm, Ty, Val, Var, ids};

/// The most cases of one `OpSwitch`, by SPIR-V's universal limits.
const MOST_CASES: usize = 16_383;

/// The most bytes of a name. An instruction's length has 16 bits.
const NAME_BYTES: usize = 200;

/// A place in the function that is being written.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Site {
    block: usize,
    /// The innermost selection around it: its index among the open constructs, and its merge block.
    selection: Option<(usize, Word)>,
}

enum Construct {
    Selection { merge: Word, outer: Option<(usize, Word)> },
    Loop { header: Word, latch: Word, merge: Word },
}

struct Block {
    label: Word,
    insts: Vec<Instruction>,
    /// The merge instruction and the terminator. They stand apart so that `insts` can grow later.
    ending: Vec<Instruction>,
}

/// The function that is being written, and what is known of those before it.
#[derive(Default)]
pub(super) struct Body {
    id: Word,
    blocks: Vec<Block>,
    variables: Vec<Instruction>,
    open: Vec<Construct>,
    selection: Option<(usize, Word)>,
    callees: Vec<Word>,
    /// For each function, the most constructs around a call of it, through all callers.
    depths: HashMap<Word, usize>,
    deepest: usize,
    /// Each function with its size and its calls, callers first.
    written: Vec<(Word, u64, Vec<Word>)>,
}

impl Body {
    /// With all calls inlined: the deepest nesting, and the instructions of the largest of `entries`.
    pub(super) fn totals(&self, entries: &[Word]) -> (usize, u64) {
        let mut sizes = HashMap::<Word, u64>::new();
        for (id, own, callees) in self.written.iter().rev() {
            sizes.insert(*id, callees.iter().fold(*own, |size, callee| size.saturating_add(sizes[callee])));
        }
        (self.deepest, entries.iter().map(|entry| sizes[entry]).max().unwrap_or(0))
    }
}

impl Asm {
    /// Begins the function `id`. All that call it must be written already.
    pub(crate) fn begin_function(&mut self, id: Word, name: &str) {
        let name = name[..name.floor_char_boundary(NAME_BYTES)].replace('\0', " ");
        self.module.debug_names.push(Instruction::new(
            Op::Name,
            None,
            None,
            vec![Operand::IdRef(id), name.into()],
        ));
        self.body.id = id;
        let label = self.id();
        self.begin_block(label);
    }

    pub(crate) fn end_function(&mut self) {
        self.end(Op::Return, vec![]);
        let (void, procedure, body) = (self.ty(Ty::Void), self.ty(Ty::Procedure), &mut self.body);
        self.most_locals = self.most_locals.max(body.variables.len());
        body.blocks[0].insts.splice(..0, body.variables.drain(..));
        let block = |Block { label, mut insts, ending }| {
            insts.extend(ending);
            dr::Block {
                label: Some(Instruction::new(Op::Label, None, Some(label), vec![])),
                instructions: insts,
            }
        };
        let blocks: Vec<_> = body.blocks.drain(..).map(block).collect();
        let size = blocks.iter().map(|block| block.instructions.len() as u64).sum();
        body.written.push((body.id, size, std::mem::take(&mut body.callees)));
        let operands = vec![FunctionControl::NONE.into(), Operand::IdRef(procedure)];
        self.module.functions.push(dr::Function {
            def: Some(Instruction::new(Op::Function, Some(void), Some(body.id), operands)),
            end: Some(Instruction::new(Op::FunctionEnd, None, None, vec![])),
            parameters: vec![],
            blocks,
        });
    }

    /// Calls `function`, which is yet to be written.
    pub(crate) fn call(&mut self, function: Word) {
        let (void, id, depth) = (self.ty(Ty::Void), self.id(), self.depth());
        self.push(Instruction::new(Op::FunctionCall, Some(void), Some(id), ids([function])));
        self.body.callees.push(function);
        let known = self.body.depths.entry(function).or_default();
        *known = depth.max(*known);
    }

    /// How many constructs are around this place, once a driver has inlined all calls.
    pub(crate) fn depth(&self) -> usize {
        self.body.depths.get(&self.body.id).unwrap_or(&0) + self.body.open.len()
    }

    /// Opens code that runs only if `cond` holds.
    pub(crate) fn open_if(&mut self, cond: Val) {
        let (then, merge) = (self.id(), self.id());
        self.end(Op::SelectionMerge, vec![Operand::IdRef(merge), SelectionControl::NONE.into()]);
        self.end(Op::BranchConditional, ids([cond.id, then, merge]));
        self.open_selection(merge);
        self.begin_block(then);
    }

    pub(crate) fn close_if(&mut self) {
        let Some(Construct::Selection { merge, outer }) = self.body.open.pop() else {
            unreachable!("a selection is open")
        };
        self.body.selection = outer;
        self.end(Op::Branch, ids([merge]));
        self.begin_block(merge);
    }

    /// Opens a do-while loop.
    pub(crate) fn open_loop(&mut self) {
        let [header, first, latch, merge] = [(); 4].map(|()| self.id());
        self.end(Op::Branch, ids([header]));
        self.begin_block(header);
        self.end(Op::LoopMerge, vec![Operand::IdRef(merge), Operand::IdRef(latch), LoopControl::NONE.into()]);
        self.end(Op::Branch, ids([first]));
        self.body.open.push(Construct::Loop { header, latch, merge });
        self.begin_block(first);
    }

    pub(crate) fn close_loop(&mut self, again: Val) {
        let Some(Construct::Loop { header, latch, merge }) = self.body.open.pop() else {
            unreachable!("a loop is open")
        };
        self.end(Op::Branch, ids([latch]));
        self.begin_block(latch);
        self.end(Op::BranchConditional, ids([again.id, header, merge]));
        self.begin_block(merge);
    }

    /// Writes `each` once, to run for every index below `count`.
    pub(crate) fn repeat(&mut self, count: Val, each: impl FnOnce(&mut Self, Val)) {
        let (counter, any) = (self.local(count.ty), self.compare(Op::INotEqual, count, 0));
        self.open_if(any);
        self.set(counter, 0);
        self.open_loop();
        let index = self.get(counter);
        each(self, index);
        let next = self.add(index, 1);
        self.set(counter, next);
        let again = self.compare(Op::ULessThan, next, count);
        self.close_loop(again);
        self.close_if();
    }

    /// Writes `arm` for the index of each of `cases`, to run if `selector` equals that case.
    pub(crate) fn switch(&mut self, selector: Val, cases: &[u64], mut arm: impl FnMut(&mut Self, usize)) {
        let selector = if selector.ty == Scalar::I64 { selector } else { self.resize(selector, Scalar::I32) };
        for (chunk, cases) in cases.chunks(MOST_CASES).enumerate() {
            let (merge, labels) = (self.id(), cases.iter().map(|_| self.id()).collect::<Vec<_>>());
            let mut operands = ids([selector.id, merge]);
            for (&case, &label) in cases.iter().zip(&labels) {
                let literal = if selector.ty == Scalar::I64 { case.into() } else { (case as u32).into() };
                operands.extend([literal, Operand::IdRef(label)]);
            }
            self.end(Op::SelectionMerge, vec![Operand::IdRef(merge), SelectionControl::NONE.into()]);
            self.end(Op::Switch, operands);
            self.open_selection(merge);
            for (at, &label) in labels.iter().enumerate() {
                if at > 0 {
                    self.end(Op::Branch, ids([merge]));
                }
                self.begin_block(label);
                arm(self, chunk * MOST_CASES + at);
            }
            self.close_if();
        }
    }

    /// A variable of the function.
    pub(crate) fn local(&mut self, ty: Scalar) -> Var {
        let (pointer, id) = (self.pointer(StorageClass::Function, ty), self.id());
        let variable =
            Instruction::new(Op::Variable, Some(pointer), Some(id), vec![StorageClass::Function.into()]);
        self.body.variables.push(variable);
        Var { id, ty }
    }

    pub(crate) fn here(&self) -> Site {
        Site { block: self.body.blocks.len() - 1, selection: self.body.selection }
    }

    /// Whether every path to this place passes `site`. A loop runs at least once, so only a selection hides one.
    pub(crate) fn dominates(&self, site: Site) -> bool {
        site.selection.is_none_or(|(at, its)| {
            matches!(self.body.open.get(at), Some(&Construct::Selection { merge, .. }) if merge == its)
        })
    }

    /// A new variable that is set to `value` in the block of `site`.
    pub(crate) fn spill(&mut self, site: Site, value: Val) -> Var {
        let var = self.local(value.ty);
        self.body.blocks[site.block].insts.push(Instruction::new(
            Op::Store,
            None,
            None,
            ids([var.id, value.id]),
        ));
        var
    }

    pub(super) fn push(&mut self, inst: Instruction) {
        self.body.blocks.last_mut().expect("a function is open").insts.push(inst);
    }

    fn open_selection(&mut self, merge: Word) {
        let outer = self.body.selection.replace((self.body.open.len(), merge));
        self.body.open.push(Construct::Selection { merge, outer });
    }

    fn begin_block(&mut self, label: Word) {
        self.body.deepest = self.body.deepest.max(self.depth());
        self.body.blocks.push(Block { label, insts: Vec::new(), ending: Vec::new() });
    }

    fn end(&mut self, op: Op, operands: Vec<Operand>) {
        self.body
            .blocks
            .last_mut()
            .expect("a function is open")
            .ending
            .push(Instruction::new(op, None, None, operands));
    }
}
