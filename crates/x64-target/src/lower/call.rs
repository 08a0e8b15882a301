//! Parameters and calls: values as the words that the convention passes.

use xir_core::{FuncKind, Scalar, Type, Value};

use super::function::{Form, Lowering, Result, Unsupported, width};
use crate::{
    Addr, Bank, Base, Call, Callee, ConvertOp, Hook, Inst, Routine, RoutineId, Size, Width, Word, abi,
};

impl Lowering<'_> {
    pub(super) fn parameters(&mut self, is_entry: bool) -> Result<()> {
        let mut params = vec![self.env];
        let table = is_entry
            .then(|| self.out.load(Bank::Int, Size::B8, Addr::new(Base::Word(self.env), abi::ENV_WORDS)));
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
        for &param in &self.func.params {
            let form = match self.func.values.ty(param) {
                Type::Scalar(ty) => Form::Word(next(self, ty)),
                Type::Ref(_) => Form::Ref(Addr::new(Base::Word(next(self, Scalar::I64)), 0)),
                Type::Buf(_) => Form::Buf { ptr: next(self, Scalar::I64), len: next(self, Scalar::I64) },
                _ => return Err(Unsupported),
            };
            self.bind(param, form);
        }
        self.out.routine.blocks[Routine::ENTRY].params = params;
        Ok(())
    }

    pub(super) fn hook(&mut self, hook: Hook, words: &[Word]) {
        let args = [&[self.env], words].concat();
        self.out.push(Inst::Call(Box::new(Call { callee: Callee::Hook(hook), args, results: Vec::new() })));
    }

    pub(super) fn call(&mut self, call: &xir_core::Call) -> Result<()> {
        let (callee, number) =
            (&self.module.funcs[call.callee], self.links.numbers[call.callee].ok_or(Unsupported)?);
        let mut args = vec![self.env];
        for &arg in &call.args {
            match self.form(arg) {
                Form::Ref(addr) => args.push(self.out.lea(addr)),
                Form::Buf { ptr, len } => args.extend([ptr, len]),
                _ => args.push(self.word(arg)?),
            }
        }
        if callee.kind == FuncKind::Extern {
            return self.call_extern(number, &args[1..], &call.results, callee);
        }
        let results: Vec<Word> = callee.results.iter().map(|&ty| self.out.var(ty.into())).collect();
        call.results.iter().zip(&results).for_each(|(&value, &word)| self.bind(value, Form::Word(word)));
        let callee = Callee::Routine(RoutineId::from_u32(number));
        self.out.push(Inst::Call(Box::new(Call { callee, args, results })));
        Ok(())
    }

    /// The hook gets the words in an array, and writes the results over them.
    fn call_extern(
        &mut self,
        number: u32,
        args: &[Word],
        results: &[Value],
        callee: &xir_core::Function,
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
