//! The check, fed wrong code.

use iced_x86::{Decoder, Instruction, Mnemonic};
use x64_alloc::Allocation;
use x64_decode_check::{Checked, Error};
use x64_image::{Image, SiteKind};
use x64_target::Lowered;
use xir_core::{Module, Verified};

struct Sample {
    module: Verified,
    plan: Lowered,
    allocation: Allocation,
    image: Image,
}

impl Sample {
    fn of(text: &str) -> Self {
        let module = Module::parse(text).unwrap();
        let plan = x64_target::lower(&module, &["main"]).unwrap();
        let allocation = x64_alloc::allocate(&plan, &x64_alloc::plan(&plan).unwrap()).unwrap();
        let image = x64_encoder::encode(&plan, &allocation).unwrap();
        let sample = Self { module, plan, allocation, image };
        sample.check(|_| {}).unwrap();
        sample
    }

    fn new() -> Self {
        Self::of(include_str!("sample.xir"))
    }

    fn check(&self, change: impl FnOnce(&mut Image)) -> Result<Checked, Error> {
        let mut image = self.image.clone();
        change(&mut image);
        x64_decode_check::check(&self.plan, &self.allocation, image)
    }

    /// Every instruction, with the kind of its site.
    fn instructions(&self) -> Vec<(SiteKind, Instruction)> {
        let is_code =
            |kind| !matches!(kind, SiteKind::JumpTable { .. } | SiteKind::Constants | SiteKind::Padding);
        let sites =
            self.image.routines.iter().flat_map(|code| code.spans()).filter(|&(kind, _)| is_code(kind));
        let decode = |(kind, span): (_, std::ops::Range<u32>)| {
            let bytes = &self.image.bytes[span.start as usize..span.end as usize];
            Decoder::with_ip(64, bytes, span.start.into(), 0).into_iter().map(move |inst| (kind, inst))
        };
        sites.flat_map(decode).collect()
    }
}

/// Makes every instruction of kind `from` one of kind `to`, one at a time, by changing one byte.
fn refuses_each(from: Mnemonic, to: Mnemonic) {
    let (sample, mut tried) = (Sample::new(), 0);
    for (_, inst) in sample.instructions().into_iter().filter(|(_, inst)| inst.mnemonic() == from) {
        let span = inst.ip() as usize..inst.next_ip() as usize;
        for (at, byte) in (0..inst.len()).flat_map(|at| (0..=255).map(move |byte| (at, byte))) {
            let mut bytes = sample.image.bytes[span.clone()].to_vec();
            bytes[at] = byte;
            let changed = Decoder::new(64, &bytes, 0).decode();
            if changed.mnemonic() == to && changed.len() == inst.len() {
                assert!(
                    sample.check(|image| image.bytes[span.start + at] = byte).is_err(),
                    "{inst} as {changed}"
                );
                tried += 1;
            }
        }
    }
    assert!(tried > 0, "no {from:?} can be made {to:?}");
}

#[test]
fn a_neighbouring_instruction_is_refused() {
    use Mnemonic::*;
    let swaps = [
        (Sub, Add),
        (Jae, Ja),
        (Idiv, Div),
        (Movsx, Movzx),
        (Shl, Sar),
        (Subsd, Subss),
        (Push, Pop),
        (Call, Jmp),
    ];
    swaps.into_iter().for_each(|(from, to)| refuses_each(from, to));
}

#[test]
fn a_wrong_site_map_is_refused() {
    let sample = Sample::new();
    for (routine, code) in sample.image.routines.iter().enumerate() {
        let spans: Vec<_> = code.spans().collect();
        for (at, (kind, span)) in spans.iter().enumerate().filter(|(_, (_, span))| !span.is_empty()) {
            // Without its own site, padding only becomes more constants, which nothing reads.
            // So may an epilogue that nothing jumps to become part of the return before it.
            let is_leaf_exit = *kind == SiteKind::Unwind && routine > 0;
            if !is_leaf_exit && (at == 0 || spans[at - 1].0 != SiteKind::Constants) {
                let removed = sample.check(|image| _ = image.routines[routine].sites.remove(at));
                assert!(removed.is_err(), "{kind:?} at {span:?} is not missed");
            }
            if *kind != SiteKind::Padding {
                let hidden = sample.check(|image| image.routines[routine].sites[at].kind = SiteKind::Padding);
                assert!(hidden.is_err(), "{kind:?} at {span:?} passes for padding");
            }
        }
    }
    assert!(matches!(sample.check(|image| image.bytes.push(0)), Err(Error::Outline(_))));
    assert!(matches!(sample.check(|image| _ = image.bytes.pop()), Err(Error::Outline(_))));
    assert!(matches!(sample.check(|image| image.routines.swap(0, 1)), Err(Error::Outline(_))));
}

#[test]
fn another_plan_is_refused() {
    let (sample, other) = (Sample::new(), Sample::of(&include_str!("sample.xir").replace("%q, 9", "%q, 8")));
    let check = |plan, allocation| x64_decode_check::check(plan, allocation, sample.image.clone());
    assert_eq!(check(&sample.plan, &other.allocation).unwrap_err(), Error::Foreign);
    assert!(matches!(check(&other.plan, &other.allocation), Err(Error::Site { .. })));
}

#[test]
fn a_frame_is_built_only_where_it_is_needed() {
    let sample = Sample::of(include_str!("unwinding.xir"));
    let insts = sample.instructions();
    let builds_late = |&(kind, inst): &(SiteKind, Instruction)| {
        let grows_stack = inst.mnemonic() == Mnemonic::Sub && inst.op0_register() == iced_x86::Register::RSP;
        (grows_stack || inst.mnemonic() == Mnemonic::Push) && kind != SiteKind::Entry
    };
    assert!(insts.iter().any(builds_late));
    assert!(insts.iter().any(|(kind, _)| matches!(kind, SiteKind::EarlyTrap { .. })));
    assert!(insts.iter().any(|(kind, _)| matches!(kind, SiteKind::TrapGroup { .. })));
}

/// A flipped bit is refused, or the code still does on every path what the interpreter does.
#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
mod each_flipped_bit_is_refused_or_changes_nothing {
    use xir_core::host::{Arg, Buf, Fault};

    use super::*;

    type Run<'a> = &'a mut dyn FnMut(&[Arg]) -> Result<u64, Fault>;

    fn flip_each_bit<T: PartialEq>(sample: &Sample, outcomes: impl Fn(Run<'_>) -> T) {
        let (mut interpreter, main) =
            (xir_interp::Interpreter::new(&sample.module, ()), sample.module.func("main").unwrap());
        let wanted = outcomes(&mut |args| interpreter.call(main, args).map(|results| results[0].bits()));
        let (bits, mut accepted) = (sample.image.bytes.len() * 8, 0);
        for bit in 0..bits {
            if let Ok(checked) = sample.check(|image| image.bytes[bit / 8] ^= 1 << (bit % 8)) {
                let code = coro_runtime::Executable::map(checked).unwrap();
                let got =
                    outcomes(&mut |args| code.call("main", args, ()).map(|result| result.unwrap().bits()));
                assert!(got == wanted, "bit {bit} changes what the code does");
                accepted += 1;
            }
        }
        // What is left are the operands of no-ops, idle prefix bits, and forms that mean the same.
        assert!(accepted > 0 && accepted < bits / 10, "{accepted} of {bits} flips are accepted");
    }

    #[test]
    fn in_loops_and_arithmetic() {
        let sample = Sample::new();
        assert!(sample.instructions().iter().any(|(kind, _)| matches!(kind, SiteKind::Transition { .. })));
        flip_each_bit(&sample, |run| {
            let inputs = (1..=7i64)
                .flat_map(|n| [0, 1, -1, 3, 50].map(|d| [0, 1, 2, 4, 9, i32::MIN].map(|x| (n, d, x))));
            let outcome = |(n, d, first): (i64, i32, i32)| {
                let mut data = [first, 3, 12, -77, 1, 200];
                let outcome = run(&[n.into(), d.into(), Buf::new(&mut data).into()]);
                (outcome.map_err(|fault| fault.trap().unwrap()), data)
            };
            inputs.flatten().map(outcome).collect::<Vec<_>>()
        });
    }

    #[test]
    fn in_throws_tables_and_trap_stubs() {
        flip_each_bit(&Sample::of(include_str!("unwinding.xir")), |run| {
            let outcome = |(action, x): (i64, i64)| {
                let mut data: Vec<u8> = (0..20).collect();
                let outcome = run(&[action.into(), x.into(), Buf::new(&mut data).into()]);
                (format!("{outcome:?}"), data)
            };
            (0..3).flat_map(|action| (0..24).map(move |x| (action, x))).map(outcome).collect::<Vec<_>>()
        });
    }

    /// The checks before the loop name their traps themselves, and are too many for all to reach their tail.
    #[test]
    fn in_relayed_jumps() {
        let access =
            |at: u32| format!("%a{at} = add i64 %x, {}\npoke i16 %data, %a{at}, {at} !1:{at}\n", 14 * at);
        let sample = Sample::of(&format!(
            "xir 2\nsource 1 \"relays\"\nfn @main(%start: i8, %data: buf<i8>) -> i64 {{
             start:\n%x = zext i8 %start to i64\n{}jump next(%a11)
             next(%at: i64):\n%word = peek i16 %data, %at !1:20\n%further = add i64 %at, 2
             %more = ne i16 %word, 0\nbr %more, next(%further), done
             done:\nret %at\n}}",
            (1..12).map(access).collect::<String>()
        ));
        let insts = sample.instructions();
        let is_jump_at = |ip| insts.iter().any(|(_, inst)| inst.ip() == ip && inst.is_jcc_short_or_near());
        assert!(insts.iter().any(|(_, inst)| inst.is_jcc_short() && is_jump_at(inst.near_branch64())));
        assert!(insts.iter().any(|(kind, _)| matches!(kind, SiteKind::ShortTrap { .. })));
        flip_each_bit(&sample, |run| {
            let outcome = |len: usize| {
                let mut data: Vec<u8> = (0..len).map(|at| u8::from(at < 170)).collect();
                (format!("{:?}", run(&[2_i8.into(), Buf::new(&mut data).into()])), data)
            };
            (0..176).map(outcome).collect::<Vec<_>>()
        });
    }
}
