//! Parameters and calls: values as the words that the convention passes.

use xir_core::{CallSite, FuncKind, Function, Scalar, TrapKind, Type, Value};

use super::Links;
use super::function::{Form, Lowering, Result, Unsupported, width};
use crate::verify::Head;
use crate::{
    Addr, Bank, Base, Call, Callee, ConvertOp, Hook, Inst, Routine, RoutineId, Size, Width, Word, abi,
};

/// What [`Lowering::parameters`] will make of the routine `id` for `func`.
pub(super) fn head(links: &Links, id: RoutineId, func: &Function, is_entry: bool) -> Head {
    let mut head =
        Head { params: [Bank::Int][..].into(), results: func.results.iter().map(|&ty| ty.into()).collect() };
    for (position, ty) in func.param_types().enumerate() {
        match ty {
            Type::Buf(_) if !is_entry && links.ambient.has(Callee::Routine(id), position) => {}
            Type::Buf(_) => head.params.extend([Bank::Int; 2]),
            Type::Scalar(ty) if !is_entry => head.params.push(ty.into()),
            _ => head.params.push(Bank::Int),
        }
    }
    if is_entry {
        head.params.truncate(1 + abi::ENTRY_REGISTER_WORDS);
    }
    head
}

impl Lowering<'_> {
    pub(super) fn parameters(&mut self, id: RoutineId, is_entry: bool) -> Result<()> {
        let mut params = vec![self.out.env];
        let table = is_entry.then(|| self.out.load_env(abi::ENV_WORDS));
        let mut count = 0;
        let mut next = |this: &mut Self, ty: Scalar| {
            count += 1;
            if let Some(table) = table.filter(|_| count > abi::ENTRY_REGISTER_WORDS) {
                return this.out.load(
                    ty.into(),
                    Size::B8,
                    Addr::new(Base::Word(table), 8 * (count as i32 - 1)),
                );
            }
            // The host passes a float as its bits.
            let as_bits = is_entry && ty.is_float();
            let word = this.out.var(if as_bits { Bank::Int } else { ty.into() });
            params.push(word);
            if as_bits { this.out.convert(ConvertOp::FromBits, width(ty), word) } else { word }
        };
        for (position, &param) in self.func.params.iter().enumerate() {
            let is_ambient = self.links.ambient.has(Callee::Routine(id), position);
            let form = match self.func.values.ty(param) {
                Type::Buf(_) if is_ambient && !is_entry => {
                    let [ptr, len] = [0, 8].map(|at| self.out.load_env(abi::ENV_BUFFER + at));
                    Form::Buf { ptr, len }
                }
                Type::Scalar(ty) => Form::Word(next(self, ty)),
                Type::Ref(_) => Form::Ref(Addr::new(Base::Word(next(self, Scalar::I64)), 0)),
                Type::Buf(_) => Form::Buf { ptr: next(self, Scalar::I64), len: next(self, Scalar::I64) },
                _ => return Err(Unsupported),
            };
            if let (Form::Buf { ptr, len }, true) =
                (form, is_ambient && is_entry && self.links.ambient.is_used)
            {
                self.out.store(Size::B8, self.out.in_env(abi::ENV_BUFFER), ptr);
                self.out.store(Size::B8, self.out.in_env(abi::ENV_BUFFER + 8), len);
            }
            self.bind(param, form);
        }
        self.out.routine.blocks[Routine::ENTRY].params = params;
        Ok(())
    }

    pub(super) fn hook(&mut self, hook: Hook, words: &[Word]) {
        let args = [&[self.out.env], words].concat();
        self.out.push(Inst::Call(Box::new(Call { callee: Callee::Hook(hook), args, results: Vec::new() })));
    }

    pub(super) fn call(&mut self, call: CallSite<'_>) -> Result<()> {
        if let Some(callee) = self.host_function(call.callee) {
            // An extern cannot throw.
            for value in call.caught.into_iter().flatten() {
                self.bind_bits(value, 0)?;
            }
            let (number, args) = (
                self.links.extern_numbers[callee].ok_or(Unsupported)?,
                self.arguments(call, Callee::Hook(Hook::Extern))?,
            );
            return self.call_extern(number, &args[1..], call.results, &self.module.funcs[callee]);
        }
        let results = self.call_routine(call)?;
        match call.caught {
            Some(caught) => self.join_outcomes(caught, call.results, &results)?,
            None => self.bind_words(call.results, &results),
        }
        Ok(())
    }

    /// The extern that `callee` is, if it is one.
    pub(super) fn host_function(&self, callee: xir_core::Callee) -> Option<xir_core::Func> {
        let xir_core::Callee::Func(id) = callee else { return None };
        (self.module.funcs[id].kind == FuncKind::Extern).then_some(id)
    }

    /// The environment, the arguments and any index.
    fn arguments(&mut self, call: CallSite<'_>, callee: Callee) -> Result<Vec<Word>> {
        let mut args = vec![self.out.env];
        for (position, &arg) in call.args.iter().chain(&call.index).enumerate() {
            match self.form(arg) {
                Form::Ref(addr) => args.push(self.out.lea(addr)),
                Form::Buf { .. } if self.links.ambient.has(callee, position) => {}
                Form::Buf { ptr, len } => args.extend([ptr, len]),
                _ => args.push(self.word(arg)?),
            }
        }
        Ok(args)
    }

    /// Emits the call itself, and gives its results.
    pub(super) fn call_routine(&mut self, call: CallSite<'_>) -> Result<Vec<Word>> {
        let trap = call.index.map_or(Routine::OVERFLOW, |_| self.out.trap(TrapKind::Bounds, 0));
        let callee = self.links.callee(call.callee, trap).ok_or(Unsupported)?;
        let args = self.arguments(call, callee)?;
        let types = &self.module.signature(call.callee).results;
        let results: Vec<Word> = types.iter().map(|&ty| self.out.var(ty.into())).collect();
        self.out.push(Inst::Call(Box::new(Call { callee, args, results: results.clone() })));
        self.thrown[self.block] = None;
        Ok(results)
    }

    /// The hook gets the words in an array, and writes the results over them.
    fn call_extern(
        &mut self,
        number: u32,
        args: &[Word],
        results: &[Value],
        callee: &Function,
    ) -> Result<()> {
        let needed = args.len().max(callee.results.len()).max(1) as u32;
        let words = match self.extern_words {
            Some((words, room)) if room >= needed => words,
            _ => self.extern_words.insert((self.out.local(8 * needed), needed)).0,
        };
        let types = callee
            .param_types()
            .flat_map(|ty| std::iter::repeat_n(ty, 1 + usize::from(ty.element().is_some())));
        for ((&word, ty), at) in args.iter().zip(types).zip(0..) {
            // The high half of an `f32` is not zero until it is made so.
            let word = if ty == Scalar::F32.into() {
                self.out.convert(ConvertOp::ToBits, Width::W32, word)
            } else {
                word
            };
            self.out.store(Size::B8, words.plus(8 * at), word);
        }
        let args = [self.out.lea(words), self.out.imm(number.into())];
        self.hook(Hook::Extern, &args);
        for (&value, at) in results.iter().zip(0..) {
            let form = self.load(self.scalar(value)?, words.plus(8 * at));
            self.bind(value, form);
        }
        Ok(())
    }
}
