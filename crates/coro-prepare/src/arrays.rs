//! Array slots whose representation a pass may change, since nothing sees more of them than single elements.

use xir_analysis::effects;
use xir_core::cfg::Cfg;
use xir_core::entity::SecondaryMap;
use xir_core::{BinOp, CmpOp, Inst, Op, Pos, Scalar, Shape, ShapeData, Shapes, Type, Value, Values};

use crate::draft::Draft;
use crate::regions::Regions;

/// A slot that is an array of one or more dimensions.
pub(crate) struct Array {
    pub(crate) root: Value,
    /// Its lengths, outermost first.
    pub(crate) dims: Vec<u32>,
    pub(crate) element: Shape,
    /// Whether a pass may change it.
    pub(crate) is_eligible: bool,
    /// The first region that mentions it, and whether another does too.
    region: (Option<u32>, bool),
}

impl Array {
    /// How many elements lie behind a reference that `depth` indices lead to.
    pub(crate) fn count(&self, depth: usize) -> u64 {
        self.dims[depth..].iter().map(|&len| u64::from(len)).product()
    }
}

pub(crate) struct Arrays {
    pub(crate) cfg: Cfg,
    pub(crate) all: Vec<Array>,
    /// For each reference into an array: the array's position in `all`, and the number of steps from the slot.
    refs: SecondaryMap<Value, Option<(usize, usize)>>,
}

impl Arrays {
    /// The arrays with a `wanted` element that may be live across a suspension, if there are any. Apart from a
    /// `splat` of a literal over the whole, each is used only by operations on an element that `allowed` accepts.
    pub(crate) fn find(
        draft: &Draft,
        shapes: &Shapes,
        wanted: impl Fn(&ShapeData) -> bool,
        allowed: impl Fn(&Op) -> bool,
    ) -> Option<Self> {
        let (values, mut all, mut refs) = (&draft.func.values, Vec::new(), SecondaryMap::new());
        for root in draft.slots() {
            let (mut dims, mut element) = (Vec::new(), values.ty(root).pointee()?);
            while let &ShapeData::Array(len, inner) = shapes.data(element) {
                dims.push(len);
                element = inner;
            }
            if !dims.is_empty() && wanted(shapes.data(element)) {
                refs[root] = Some((all.len(), 0));
                all.push(Array { root, dims, element, is_eligible: true, region: (None, false) });
            }
        }
        let regions = (!all.is_empty()).then(|| Regions::new(draft))?;
        for (rank, block) in regions.blocks() {
            for op in draft.func.blocks[block].insts.iter().map(|inst| &inst.op) {
                op.each_use(|value| {
                    let Some((at, depth)) = refs[value] else { return };
                    let (array, head): (&mut Array, _) = (&mut all[at], regions.head(rank));
                    array.region.1 |= *array.region.0.get_or_insert(head) != head;
                    if let Op::Gep { dst, .. } | Op::View { dst, .. } | Op::RefCast { dst, .. } = *op {
                        refs[dst] = Some((at, depth + 1));
                    }
                    match *op {
                        _ if depth >= array.dims.len() => {
                            array.is_eligible &= depth > array.dims.len() || allowed(op)
                        }
                        Op::Gep { .. } => {}
                        Op::Splat { byte, .. } if depth == 0 && values.constant(byte).is_some() => {}
                        _ => array.is_eligible = false,
                    }
                });
            }
        }
        all.iter_mut().for_each(|array| array.is_eligible &= array.region.1);
        all.iter().any(|array| array.is_eligible).then_some(Self { cfg: regions.cfg, all, refs })
    }

    /// The eligible array that `value` points into, by position, and the number of indices on the way.
    /// A reference into an element has none.
    pub(crate) fn get(&self, value: Value) -> Option<(usize, usize)> {
        self.refs[value].filter(|&(at, depth)| self.all[at].is_eligible && depth <= self.all[at].dims.len())
    }

    /// Replaces each instruction, in reverse postorder, by what `rewrite` emits for it.
    pub(crate) fn rewrite(&self, draft: &mut Draft, mut rewrite: impl FnMut(Op, &mut Emitter<'_>)) {
        for &block in self.cfg.rpo() {
            let old = std::mem::take(&mut draft.func.blocks[block].insts);
            let (values, insts) = (&mut draft.func.values, &mut draft.func.blocks[block].insts);
            old.into_iter().for_each(|inst| rewrite(inst.op, &mut Emitter { values, insts, pos: inst.pos }));
        }
    }
}

/// Appends the instructions that replace one.
pub(crate) struct Emitter<'a> {
    pub(crate) values: &'a mut Values,
    insts: &'a mut Vec<Inst>,
    pos: Option<Pos>,
}

impl Emitter<'_> {
    pub(crate) fn push(&mut self, op: Op) {
        self.insts.push(Inst::new(op, self.pos));
    }

    pub(crate) fn define(&mut self, ty: impl Into<Type>, op: impl FnOnce(Value) -> Op) -> Value {
        let dst = self.values.var(ty);
        self.push(op(dst));
        dst
    }

    /// `a op b`, folded if both are literals.
    pub(crate) fn binary(&mut self, op: BinOp, a: Value, b: Value) -> Value {
        let (ty, literals) = (self.values.ty(a), self.values.constant(a).zip(self.values.constant(b)));
        match literals.and_then(|(a, b)| Some((a.ty(), op.eval(a.ty(), a.bits(), b.bits()).ok()?))) {
            Some(folded) => self.values.literal(folded),
            None => self.define(ty, |dst| Op::Binary { op, dst, a, b }),
        }
    }

    /// The row-major number of the first element behind `gep`, which is at `depth` of `array` and whose base starts
    /// at element `outer`. If its index is out of range the number is too, so the caller must check it; `capacity`
    /// is how many elements that check lets through.
    pub(crate) fn element_number(
        &mut self,
        gep: &Op,
        (array, depth): (&Array, usize),
        outer: Option<Value>,
        (capacity, shapes): (u64, &Shapes),
    ) -> Value {
        let &Op::Gep { index, .. } = gep else { unreachable!("only a `gep` has an index") };
        let (mut number, stride) = (index, array.count(depth + 1));
        if stride > 1 {
            let stride = self.values.literal(stride as i64);
            number = self.binary(BinOp::Mul, number, stride);
        }
        number = outer.map_or(number, |outer| self.binary(BinOp::Add, outer, number));
        match effects::checked_length(gep, self.values, shapes) {
            Some(len) if number != index || u64::from(len) != capacity => {
                let [len, invalid] = [i64::from(len), -1].map(|literal| self.values.literal(literal));
                let cond =
                    self.define(Scalar::Bool, |dst| Op::Compare { op: CmpOp::Ult, dst, a: index, b: len });
                self.define(Scalar::I64, |dst| Op::Select { dst, cond, a: number, b: invalid })
            }
            _ => number,
        }
    }
}
