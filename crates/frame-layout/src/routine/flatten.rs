//! Copies a routine's executable segments into one function.

use coro_analysis::{Exit, Target};
use smallvec::SmallVec;
use xir_core::entity::packed_option::PackedOption;
use xir_core::entity::{EntityRef, PrimaryMap, SecondaryMap};
use xir_core::{
    Access, Block, BlockData, Edge, Extension, Func, FuncKind, Function, Inst, Lifetime, Op, Scalar, Term,
    Token, TrapKind, UnOp, Value,
};

use super::{Routine, RoutineId};
use crate::code::{Code, Seg};
use crate::place::Places;

/// The externs that stand for `boundary` Extensions. Their ids follow the module's functions.
#[derive(Debug, Default)]
pub(crate) struct Externs {
    pub(crate) list: Vec<Extern>,
    first: SecondaryMap<Token, u32>,
}

#[derive(Debug)]
pub(crate) struct Extern {
    pub(crate) token: Token,
    pub(crate) name: String,
    pub(crate) bindings: Vec<(Access, Scalar)>,
}

impl Externs {
    pub(crate) fn new(code: &Code<'_>) -> Self {
        let mut externs = Self::default();
        for (seg, segment) in code.segments.iter() {
            let func = &code.module.funcs[segment.func];
            let (Exit::Suspend(token), Term::Suspend(suspend)) =
                (code.exit(seg), &func.blocks[segment.block].term)
            else {
                continue;
            };
            externs.first[token] = (code.module.funcs.len() + externs.list.len()) as u32;
            for ext in suspend.extensions.iter().filter(|ext| is_boundary(ext)) {
                let bindings = ext.bindings.iter().map(|bound| (bound.access, bound_type(func, bound.value)));
                externs.list.push(Extern { token, name: ext.name.clone(), bindings: bindings.collect() });
            }
        }
        externs
    }
}

fn is_boundary(ext: &Extension) -> bool {
    ext.lifetime == Lifetime::Boundary
}

/// The type of a binding, given as a scalar or as a reference to one.
pub(super) fn bound_type(func: &Function, value: Value) -> Scalar {
    let ty = func.values.ty(value);
    ty.scalar().or_else(|| ty.pointee()?.scalar()).expect("a verified binding is of a scalar")
}

/// The routine `id`, and the variables that SSA construction must rename.
pub(super) fn flatten(code: &Code<'_>, externs: &Externs, id: RoutineId) -> (Routine, Vec<Value>) {
    let members = &code.routines[id];
    let head = &code.module.funcs[members[0]];
    let mut func = Function::new(&head.name, FuncKind::Coro, &[], &head.results);
    func.params = head.params.iter().map(|&param| func.values.import(&head.values, param)).collect();
    members.iter().flat_map(|&member| code.segs(member)).for_each(|_| _ = func.add_block());
    let routine = Routine {
        source: members[0],
        func,
        info: SecondaryMap::new(),
        places: Places::default(),
        pieces: PrimaryMap::new(),
        bounds: SecondaryMap::new(),
        points: PrimaryMap::new(),
        piece_numbers: SecondaryMap::new(),
        atoms: Vec::new(),
    };
    let mut flat = Flattener { code, externs, routine, variables: Vec::new(), calls: Vec::new(), dead: None };
    flat.calls.resize(flat.routine.func.blocks.len(), None);
    for &member in members {
        flat.function(member);
    }
    (flat.routine, flat.variables)
}

/// A function being copied.
struct Source<'a> {
    id: Func,
    func: &'a Function,
    values: SecondaryMap<Value, PackedOption<Value>>,
    /// If it is spliced: the variables for its results, and the block that it returns to.
    returns: Option<(SmallVec<[Value; 4]>, Option<Block>)>,
}

struct Flattener<'a> {
    code: &'a Code<'a>,
    externs: &'a Externs,
    routine: Routine,
    variables: Vec<Value>,
    /// For each block, the spliced call that ends it, until its callee is copied.
    calls: Vec<Option<Box<xir_core::Call>>>,
    /// Where the arms that never run lead, so that the others keep their positions.
    dead: Option<Block>,
}

impl Flattener<'_> {
    fn function(&mut self, id: Func) {
        let code = self.code;
        let func = &code.module.funcs[id];
        let mut source =
            Source { id, func, values: SecondaryMap::with_capacity(func.values.len()), returns: None };
        let mut args = self.routine.func.params.clone();
        if let Some(site) = code.sole_site(id) {
            let call = self.calls[code.block(site).index()].take().expect("callers come first");
            source.returns = Some((call.results, code.after(site).map(|after| code.block(after))));
            args = call.args;
        }
        func.params.iter().zip(args).for_each(|(&param, arg)| source.values[param] = arg.into());
        code.segs(id).for_each(|seg| self.segment(&mut source, seg));
    }

    fn value(&mut self, source: &mut Source<'_>, value: Value) -> Value {
        source.values[value].expand().unwrap_or_else(|| {
            let copy = self.routine.func.values.import(&source.func.values, value);
            source.values[value] = copy.into();
            copy
        })
    }

    fn inst(&mut self, source: &mut Source<'_>, inst: &Inst) -> Inst {
        let mut inst = inst.clone();
        inst.op.map_uses(|value| self.value(source, value));
        inst.op.defs_mut().iter_mut().for_each(|def| *def = self.value(source, *def));
        if let Op::Unary { op: UnOp::Copy, dst, .. } = inst.op {
            self.variables.push(dst);
        }
        inst
    }

    fn segment(&mut self, source: &mut Source<'_>, seg: Seg) {
        let code = self.code;
        let (segment, block) = (code.segments[seg], code.block(seg));
        let old = &source.func.blocks[segment.block];
        let mut new = BlockData::default();
        if segment.start == 0 {
            new.params = old.params.iter().map(|&param| self.value(source, param)).collect();
            self.routine.info[block].resume = old.resume;
        }
        new.insts = old.insts[segment.insts()].iter().map(|inst| self.inst(source, inst)).collect();
        new.term = match old.insts.get(segment.end as usize) {
            Some(call) => self.call(source, seg, call, &mut new.insts),
            None => {
                new.term_pos = old.term_pos;
                self.term(source, seg, &mut new.insts)
            }
        };
        let info = &mut self.routine.info[block];
        info.segment = Some(segment);
        (info.versions, info.mixed) = code.versions(seg);
        for (version, at) in info.versions.iter().zip(0..) {
            info.choices.extend(version.owners.iter().map(|owner| (owner, at)));
        }
        info.choices.sort_unstable();
        info.arms = match code.exit(seg) {
            Exit::Branch => code.arms(seg),
            _ => (0..new.term.edges().len() as u32).collect(),
        };
        if code.exit(seg) == Exit::Branch {
            for arm in code.nodes(seg).iter().flat_map(|&node| code.graph.arms(node)) {
                let to = new.term.edges()[arm.index as usize].to;
                self.routine.info[to].transferred |= matches!(arm.to, Target::Resume(_));
            }
        }
        self.routine.func.blocks[block] = new;
    }

    fn call(&mut self, source: &mut Source<'_>, seg: Seg, call: &Inst, insts: &mut Vec<Inst>) -> Term {
        let (code, inst) = (self.code, self.inst(source, call));
        let callee = code.callee(seg).expect("only a call cuts a block");
        match inst.op {
            Op::Call(call) if code.sole_site(callee).is_some() => {
                self.variables.extend(&call.results);
                self.calls[code.block(seg).index()] = Some(call);
                jump(code.head(callee, Block::ENTRY).map(|entry| code.block(entry)))
            }
            _ => {
                insts.push(inst);
                self.routine.info[code.block(seg)].callee = Some(code.routine_of(callee));
                jump(code.after(seg).map(|after| code.block(after)))
            }
        }
    }

    fn term(&mut self, source: &mut Source<'_>, seg: Seg, insts: &mut Vec<Inst>) -> Term {
        let code = self.code;
        let mut term = source.func.blocks[code.segments[seg].block].term.clone();
        let arms = (code.exit(seg) == Exit::Branch).then(|| code.arms(seg));
        for (arm, edge) in (0..).zip(term.edges_mut()) {
            let runs = arms.as_ref().is_none_or(|arms| arms.binary_search(&arm).is_ok());
            match code.head(source.id, edge.to).filter(|_| runs) {
                Some(head) => edge.to = code.block(head),
                None => *edge = self.dead().into(),
            }
        }
        term.map_uses(|value| self.value(source, value));
        match (term, &source.returns) {
            (Term::Ret(values), Some((results, after))) => {
                let assign = |(&dst, a)| Inst::from(Op::Unary { op: UnOp::Copy, dst, a });
                insts.extend(results.iter().zip(values).map(assign));
                jump(*after)
            }
            (Term::Suspend(mut suspend), _) => {
                let boundaries = suspend.extensions.extract_if(.., |ext| is_boundary(ext));
                for (callee, ext) in (self.externs.first[suspend.token]..).zip(boundaries) {
                    self.boundary(Func::from_u32(callee), &ext, insts);
                }
                // The order in which the host runs them.
                suspend.extensions.sort_by_key(|ext| ext.lifetime);
                Term::Suspend(suspend)
            }
            (term, _) => term,
        }
    }

    fn boundary(&mut self, callee: Func, ext: &Extension, insts: &mut Vec<Inst>) {
        let func = &mut self.routine.func;
        let (mut args, mut results, mut stores) = (Vec::new(), Vec::new(), Vec::new());
        for bound in &ext.bindings {
            let (ptr, ty) = (bound.value, bound_type(func, bound.value));
            if bound.access == Access::Read {
                args.push(bound.value);
                continue;
            }
            if bound.access.reads() {
                let dst = func.values.var(ty);
                insts.push(Op::Load { dst, ptr }.into());
                args.push(dst);
            }
            let value = func.values.var(ty);
            results.push(value);
            stores.push(Op::Store { ptr, value }.into());
        }
        insts.push(Op::call(callee, args, results).into());
        insts.extend(stores);
    }

    fn dead(&mut self) -> Block {
        *self.dead.get_or_insert_with(|| self.routine.add_edge_block(jump(None)))
    }
}

/// A jump. Only a frame that was written to can lead where the certificate has nothing.
fn jump(to: Option<Block>) -> Term {
    to.map_or(Term::Trap(TrapKind::Frame, 0), |to| Term::Jump(Edge::from(to)))
}
