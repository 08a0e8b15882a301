//! A SPIR-V module under construction: its ids, types, constants and variables. It knows nothing of XIR but the
//! scalar types, of which the integers are all unsigned here.

mod control;
mod finish;
mod memory;
mod values;

use std::collections::BTreeSet;

use hashbrown::HashMap;
use rspirv::dr::{self, Instruction, Operand};
use rspirv::spirv::{BuiltIn, Capability, Decoration, ExecutionModel, Op, StorageClass, Word};
use xir_core::{Const, Scalar};

use control::Body;
pub(crate) use control::Site;
pub(crate) use memory::{Place, Space};

use crate::abi;

/// A scalar value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Val {
    pub(crate) id: Word,
    pub(crate) ty: Scalar,
}

/// A scalar variable, of one function or of one invocation.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Var {
    id: Word,
    ty: Scalar,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Ty {
    Void,
    /// A function with no parameter and no result, as all are.
    Procedure,
    Scalar(Scalar),
    /// An array of `u32`.
    Words(u32),
    Pointer(StorageClass, Word),
}

#[derive(Default)]
pub(crate) struct Asm {
    module: dr::Module,
    last_id: Word,
    types: HashMap<Ty, Word>,
    constants: HashMap<Const, Word>,
    capabilities: BTreeSet<Capability>,
    globals: usize,
    most_locals: usize,
    registers: HashMap<(Scalar, usize), Var>,
    entry_points: Vec<Word>,
    glsl: Word,
    launch: Word,
    invocation: Word,
    body: Body,
}

impl Asm {
    pub(crate) fn new() -> Self {
        let mut asm = Self::default();
        asm.capabilities.extend([Capability::Shader, Capability::PhysicalStorageBufferAddresses]);
        asm.glsl = asm.id();
        let import = Instruction::new(Op::ExtInstImport, None, Some(asm.glsl), vec!["GLSL.std.450".into()]);
        asm.module.ext_inst_imports.push(import);

        let (word, count) =
            (asm.scalar(Scalar::I64), asm.constant(Scalar::I32, size_of::<abi::Launch>() as u64 / 8));
        let words = asm.declare(Op::TypeArray, None, ids([word, count.id]));
        let block = asm.declare(Op::TypeStruct, None, ids([words]));
        asm.decorate(words, Decoration::ArrayStride, Some(8_u32.into()));
        asm.decorate(block, Decoration::Block, None);
        let offset = vec![Operand::IdRef(block), 0_u32.into(), Decoration::Offset.into(), 0_u32.into()];
        asm.module.annotations.push(Instruction::new(Op::MemberDecorate, None, None, offset));
        asm.launch = asm.variable(StorageClass::PushConstant, block);

        let word = asm.scalar(Scalar::I32);
        let vector = asm.declare(Op::TypeVector, None, vec![Operand::IdRef(word), 3_u32.into()]);
        asm.invocation = asm.variable(StorageClass::Input, vector);
        asm.decorate(asm.invocation, Decoration::BuiltIn, Some(BuiltIn::GlobalInvocationId.into()));
        asm
    }

    pub(crate) fn id(&mut self) -> Word {
        self.last_id += 1;
        self.last_id
    }

    pub(crate) fn constant(&mut self, ty: Scalar, bits: u64) -> Val {
        let value = Const::new(ty, bits);
        if let Some(&id) = self.constants.get(&value) {
            return Val { id, ty };
        }
        let (op, operands) = match (ty, value.bits()) {
            (Scalar::Bool, 0) => (Op::ConstantFalse, vec![]),
            (Scalar::Bool, _) => (Op::ConstantTrue, vec![]),
            (Scalar::I64 | Scalar::F64, bits) => (Op::Constant, vec![bits.into()]),
            (_, bits) => (Op::Constant, vec![(bits as u32).into()]),
        };
        let type_id = self.scalar(ty);
        let id = self.declare(op, Some(type_id), operands);
        self.constants.insert(value, id);
        Val { id, ty }
    }

    /// A variable of the invocation.
    pub(crate) fn global(&mut self, ty: Scalar) -> Var {
        let pointee = self.scalar(ty);
        Var { id: self.variable(StorageClass::Private, pointee), ty }
    }

    /// An array of the invocation, with room for `bytes`.
    pub(crate) fn private_memory(&mut self, bytes: u32) -> Space {
        let array = self.ty(Ty::Words(bytes.div_ceil(4)));
        Space::Private(self.variable(StorageClass::Private, array))
    }

    /// The variables through which values of these `types` go to a function or come back. No function recurses,
    /// so all share them; a driver inlines the calls and is left with none.
    pub(crate) fn registers(&mut self, types: impl IntoIterator<Item = Scalar>) -> Vec<Var> {
        let mut used = [0; Scalar::ALL.len()];
        let mut register = |ty: Scalar| {
            used[ty as usize] += 1;
            let key = (ty, used[ty as usize]);
            let var = self.registers.get(&key).copied().unwrap_or_else(|| self.global(ty));
            self.registers.insert(key, var);
            var
        };
        types.into_iter().map(&mut register).collect()
    }

    /// The `ty` at byte `offset` of the push constants.
    pub(crate) fn launch(&mut self, offset: usize, ty: Scalar) -> Val {
        let path = [0, offset as u64 / 8].map(|index| self.constant(Scalar::I32, index).id);
        let pointer = self.chain(StorageClass::PushConstant, Scalar::I64, self.launch, &path);
        let word = self.emit(Op::Load, Scalar::I64, ids([pointer]));
        let word = if offset.is_multiple_of(8) { word } else { self.lshr(word, 32) };
        self.resize(word, ty)
    }

    /// The number of the invocation within its dispatch.
    pub(crate) fn invocation(&mut self) -> Val {
        let x = self.constant(Scalar::I32, 0);
        let pointer = self.chain(StorageClass::Input, Scalar::I32, self.invocation, &[x.id]);
        self.emit(Op::Load, Scalar::I32, ids([pointer]))
    }

    /// Makes the function `id` a kernel.
    pub(crate) fn entry_point(&mut self, id: Word, name: &str) {
        let operands = vec![
            ExecutionModel::GLCompute.into(),
            Operand::IdRef(id),
            name.into(),
            Operand::IdRef(self.invocation),
        ];
        self.module.entry_points.push(Instruction::new(Op::EntryPoint, None, None, operands));
        self.entry_points.push(id);
    }

    fn scalar(&mut self, ty: Scalar) -> Word {
        self.ty(Ty::Scalar(ty))
    }

    fn pointer(&mut self, class: StorageClass, ty: Scalar) -> Word {
        let pointee = self.scalar(ty);
        self.ty(Ty::Pointer(class, pointee))
    }

    fn ty(&mut self, ty: Ty) -> Word {
        if let Some(&id) = self.types.get(&ty) {
            return id;
        }
        let (op, operands) = match ty {
            Ty::Void => (Op::TypeVoid, vec![]),
            Ty::Procedure => (Op::TypeFunction, ids([self.ty(Ty::Void)])),
            Ty::Scalar(Scalar::Bool) => (Op::TypeBool, vec![]),
            Ty::Scalar(float) if float.is_float() => (Op::TypeFloat, vec![float.bits().into()]),
            Ty::Scalar(int) => (Op::TypeInt, vec![int.bits().into(), 0_u32.into()]),
            Ty::Words(count) => {
                (Op::TypeArray, ids([self.scalar(Scalar::I32), self.constant(Scalar::I32, count.into()).id]))
            }
            Ty::Pointer(class, pointee) => (Op::TypePointer, vec![class.into(), Operand::IdRef(pointee)]),
        };
        self.capabilities.extend(match ty {
            Ty::Scalar(Scalar::I8) => Some(Capability::Int8),
            Ty::Scalar(Scalar::I16) => Some(Capability::Int16),
            Ty::Scalar(Scalar::I64) => Some(Capability::Int64),
            Ty::Scalar(Scalar::F64) => Some(Capability::Float64),
            _ => None,
        });
        let id = self.declare(op, None, operands);
        self.types.insert(ty, id);
        id
    }

    fn variable(&mut self, class: StorageClass, pointee: Word) -> Word {
        let pointer = self.ty(Ty::Pointer(class, pointee));
        self.globals += 1;
        // Zeros at first leave a driver no undefined value to reason from.
        let zero =
            (class == StorageClass::Private).then(|| self.declare(Op::ConstantNull, Some(pointee), vec![]));
        self.declare(Op::Variable, Some(pointer), [class.into()].into_iter().chain(ids(zero)).collect())
    }

    fn declare(&mut self, op: Op, ty: Option<Word>, operands: Vec<Operand>) -> Word {
        let id = self.id();
        self.module.types_global_values.push(Instruction::new(op, ty, Some(id), operands));
        id
    }

    fn decorate(&mut self, id: Word, decoration: Decoration, argument: Option<Operand>) {
        let operands = [Operand::IdRef(id), decoration.into()].into_iter().chain(argument).collect();
        self.module.annotations.push(Instruction::new(Op::Decorate, None, None, operands));
    }
}

fn ids(ids: impl IntoIterator<Item = Word>) -> Vec<Operand> {
    ids.into_iter().map(Operand::IdRef).collect()
}
