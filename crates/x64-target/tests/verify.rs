//! The plan's verifier, fed plans that break each of its rules.

use x64_target::{
    Bank, Base, Block, Callee, Edge, Inst, Label, PlanData, Routine, RoutineId, Size, TableId, Term, TrapId,
    UnaryOp, Width, Word, WordData,
};
use xir_core::entity::EntityRef;

const SAMPLE: &str = "xir 1
fn @main(%a: buf<f64>, %n: i64) -> i64 {
start:
  %slots = alloca [4 x i64]
  jump head(0, 0.0)
head(%i: i64, %sum: f64):
  %x = get f64 %a, %i
  %slot = gep %slots, %i
  %old = load i64 %slot
  store i64 %slot, %n
  %next = mul i64 %old, %i
  %more = call @scale(%x, %sum)
  switch i64 %next, done [0: again, 1: done, 2: again, 3: fail, 4: again, 5: fail]
again:
  jump head(%next, %more)
fail:
  trap
done:
  ret %next
}
fn @scale(%x: f64, %y: f64) -> f64 {
start:
  %z = mul f64 %x, %y
  ret %z
}";

fn sample() -> PlanData {
    PlanData::clone(&x64_target::lower(&xir_core::Module::parse(SAMPLE).unwrap(), &["main"]).unwrap())
}

/// The first block that `pick` finds something in.
fn find<'a, T>(routine: &'a mut Routine, pick: fn(&'a mut Block) -> Option<T>) -> T {
    routine.blocks.values_mut().find_map(pick).expect("the sample has one")
}

/// The first instruction or terminator of a routine that matches a pattern, taken apart.
macro_rules! first {
    ($routine:expr, inst $pattern:pat => $parts:expr) => {
        find($routine, |block| {
            block.insts.iter_mut().find_map(|it| if let $pattern = it { Some($parts) } else { None })
        })
    };
    ($routine:expr, term $pattern:pat => $parts:expr) => {
        find($routine, |block| if let $pattern = &mut block.term { Some($parts) } else { None })
    };
}

fn imm(routine: &mut Routine, bank: Bank) -> Word {
    routine.words.push(WordData::Imm(bank, 1))
}

/// Puts an instruction with a fresh integer result at the routine's start.
fn prepend(routine: &mut Routine, inst: impl FnOnce(Word) -> Inst) {
    let dst = routine.words.push(WordData::Var(Bank::Int));
    routine.blocks[Routine::ENTRY].insts.insert(0, inst(dst));
}

fn negate(routine: &mut Routine, a: Word) {
    prepend(routine, |dst| Inst::Unary { op: UnaryOp::Neg, width: Width::W64, dst, a });
}

fn lea(routine: &mut Routine, base: Base, disp: i32) {
    prepend(routine, |dst| Inst::Lea { width: Width::W64, dst, addr: x64_target::Addr::new(base, disp) });
}

#[track_caller]
fn refused(rule: &str, change: impl FnOnce(&mut Routine)) {
    let mut plan = sample();
    change(&mut plan.routines[RoutineId::new(0)]);
    let message = plan.verify().map(drop).unwrap_err().to_string();
    assert!(message.contains("@main") && message.ends_with(rule), "{message}");
}

#[test]
fn a_routines_head_is_checked() {
    refused("it has no blocks", |it| it.blocks.clear());
    refused("a parameter does not exist", |it| it.blocks[Routine::ENTRY].params.push(Word::new(9999)));
    refused("it takes no environment", |it| it.blocks[Routine::ENTRY].params.clear());
    refused("its locals have a bad size", |it| it.locals += 4);
    refused("its locals have a bad size", |it| it.locals = 1 << 31);
    refused("its traps are misnumbered", |it| it.first_trap = 1);
    refused("its traps are misnumbered", |it| it.traps.clear());
    let mut plan = sample();
    plan.routines.clear();
    assert!(plan.verify().unwrap_err().to_string().ends_with("an entry has no routine"));
}

#[test]
fn each_variable_has_one_definition_that_dominates_its_uses() {
    let (stale, undominated) = ("a result is not a fresh variable", "a use is not dominated by a definition");
    refused(stale, |it| *first!(it, inst Inst::Get { dst, .. } => dst) = it.params()[0]);
    refused(stale, |it| *first!(it, inst Inst::Get { dst, .. } => dst) = imm(it, Bank::Float));
    refused(stale, |it| *first!(it, inst Inst::Get { dst, .. } => dst) = Word::new(9999));
    refused(undominated, |it| negate(it, Word::new(9999)));
    refused(undominated, |it| negate(it, it.words.next_key()));
    refused(undominated, |it| {
        let undefined = it.words.push(WordData::Var(Bank::Int));
        negate(it, undefined);
    });
    refused(undominated, |it| {
        let later = first!(it, term Term::Return(words) => words[0]);
        negate(it, later);
    });
}

#[test]
fn control_flow_is_checked() {
    let lost = "an edge has no valid target";
    refused(lost, |it| first!(it, term Term::Jump(edge) => edge).to = Routine::ENTRY);
    refused(lost, |it| first!(it, term Term::Jump(edge) => edge).to = Label::new(9999));
    refused("the block is unreachable", |it| {
        let mut block = it.blocks[Routine::ENTRY].clone();
        (block.params, block.insts, block.term) = (Vec::new(), Vec::new(), Term::Trap(Routine::OVERFLOW));
        it.blocks.push(block);
    });
    refused("a table is empty or passes arguments", |it| {
        let edge: Edge = first!(it, term Term::Jump(edge) => edge.clone());
        first!(it, term Term::Table(_, edges) => edges).push(edge);
    });
    refused("a trap does not exist", |it| *first!(it, term Term::Trap(trap) => trap) = TrapId::new(99));
    refused("a trap does not exist", |it| *first!(it, inst Inst::Get { trap, .. } => trap) = TrapId::new(99));
}

#[test]
fn words_must_match_what_takes_them() {
    let mismatch = "words do not match what takes them";
    refused(mismatch, |it| _ = first!(it, term Term::Jump(edge) => edge).args.pop());
    refused(mismatch, |it| first!(it, term Term::Jump(edge) => edge).args.reverse());
    refused(mismatch, |it| first!(it, term Term::Return(words) => words).clear());
    refused(mismatch, |it| first!(it, inst Inst::Call(call) => call).args[1] = imm(it, Bank::Int));
    refused(mismatch, |it| it.results[0] = Bank::Float);
    refused("a call does not pass the environment on", |it| {
        first!(it, inst Inst::Call(call) => call).args[0] = imm(it, Bank::Int);
    });
    refused("a callee does not exist", |it| {
        first!(it, inst Inst::Call(call) => call).callee = Callee::Routine(RoutineId::new(9));
    });
    refused("a word is of the wrong bank", |it| {
        *first!(it, inst Inst::Get { len, .. } => len) = imm(it, Bank::Float)
    });
}

#[test]
fn operands_must_make_sense() {
    refused("a float is accessed in part", |it| *first!(it, inst Inst::Get { size, .. } => size) = Size::B2);
    refused("an address is outside the locals", |it| lea(it, Base::Locals, it.locals as i32));
    refused("an address is outside the locals", |it| lea(it, Base::Locals, -8));
    refused("a table does not exist", |it| lea(it, Base::Table(TableId::new(0)), 0));
    refused("an extension does not widen", |it| {
        let a = it.params()[0];
        prepend(it, |dst| Inst::Unary { op: UnaryOp::Sext(Size::B4), width: Width::W32, dst, a });
    });
}

#[test]
fn a_mutated_plan_is_refused_or_gets_another_seal() {
    let (plan, mut rng) = (sample().verify().unwrap(), fastrand::Rng::with_seed(1));
    let (bytes, mut refusals) = (postcard::to_stdvec(&*plan).unwrap(), 0);
    for _ in 0..10_000 {
        let mut wrong = bytes.clone();
        (0..rng.usize(1..4)).for_each(|_| wrong[rng.usize(..bytes.len())] = rng.u8(..24));
        let Ok(data) = postcard::from_bytes::<PlanData>(&wrong) else { continue };
        match data.verify() {
            Ok(other) => assert_eq!(other.seal() == plan.seal(), *other == *plan),
            Err(_) => refusals += 1,
        }
    }
    assert!(refusals > 500, "{refusals}");
}
