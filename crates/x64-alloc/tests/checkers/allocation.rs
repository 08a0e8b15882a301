//! Wrong allocations. Whatever the checker does accept must also satisfy the oracle.

use x64_alloc::{AllocationData, Frame, Homes, Loc, LogicalData, Step, TailState};
use x64_target::{Bank, Plan, Reg, Regs, Term, Word};
use xir_core::entity::EntityRef;

use crate::logical::edit;
use crate::{SAMPLE, compile, main_id, oracle, rule};

struct Sample {
    plan: Plan,
    logical: LogicalData,
    allocation: AllocationData,
}

impl Sample {
    fn new() -> Self {
        let (plan, logical, allocation) = compile(SAMPLE);
        Self { plan, logical: (*logical).clone(), allocation: (*allocation).clone() }
    }

    fn homes(&self) -> &Homes {
        &self.allocation.routines[main_id()]
    }

    /// The rule that `change` breaks.
    fn check(&self, change: impl FnOnce(&mut TailState, &mut Homes)) -> Option<&'static str> {
        let (mut logical, mut allocation) = (self.logical.clone(), self.allocation.clone());
        change(&mut logical.routines[main_id()], &mut allocation.routines[main_id()]);
        rule(self.verify(logical, allocation))
    }

    fn verify(&self, logical: LogicalData, mut allocation: AllocationData) -> Result<(), x64_alloc::Error> {
        let logical = logical.verify(&self.plan)?;
        allocation.logical = logical.seal();
        let allocation = allocation.verify(&self.plan, &logical)?;
        for (id, routine) in &self.plan.routines {
            assert!(
                oracle::agrees(routine, &allocation.routines[id]),
                "a wrong allocation is accepted:\n{allocation}"
            );
        }
        Ok(())
    }

    /// `%far`: defined at the start, read at the end, and copied by no edge.
    fn far(&self) -> Word {
        let routine = &self.plan.routines[main_id()];
        let (exit, _) =
            routine.blocks.iter().find(|(_, block)| matches!(block.term, Term::Return(_))).unwrap();
        let live = &self.logical.routines[main_id()].live_in[exit.index()];
        let mut early = routine.blocks.values().next().unwrap().insts.iter().flat_map(|inst| inst.defs());
        *early.find(|word| live.contains(word)).unwrap()
    }

    /// Each place that is the home of an integer parameter of the loop.
    fn busy_places(&self) -> Vec<Loc> {
        let routine = &self.plan.routines[main_id()];
        let params = &routine.blocks.values().max_by_key(|block| block.params.len()).unwrap().params;
        params
            .iter()
            .filter(|&&word| routine.bank(word) == Bank::Int)
            .map(|&word| self.homes().words[word])
            .collect()
    }
}

fn schedules(homes: &mut Homes) -> Vec<&mut Vec<Step>> {
    let mut all = vec![&mut homes.entry];
    for block in homes.blocks.values_mut() {
        all.push(&mut block.results);
        all.extend(block.edges.iter_mut().map(|edge| &mut edge.steps));
        all.extend(block.calls.iter_mut().flat_map(|call| [&mut call.before, &mut call.after]));
    }
    all
}

#[test]
fn a_word_in_the_wrong_lane_or_slot_is_found_far_from_any_copy() {
    let sample = Sample::new();
    let places = sample.busy_places();
    assert!(
        places.iter().any(|it| matches!(it, Loc::Reg(_)))
            && places.iter().any(|it| matches!(it, Loc::Stack(_)))
    );
    assert_eq!(sample.check(|_, _| {}), None);
    for place in places {
        let mut wrong = sample.homes().clone();
        wrong.words[sample.far()] = place;
        assert!(!oracle::agrees(&sample.plan.routines[main_id()], &wrong), "{place}");
        assert!(sample.check(|_, homes| *homes = wrong).is_some(), "{place}");
    }
}

#[test]
fn a_home_must_be_a_place_of_the_words_bank() {
    let sample = Sample::new();
    let (far, frame) = (sample.far(), sample.homes().frame);
    let registers = [Reg::Rax, Reg::Rcx, Reg::Rdx, Reg::R8, Reg::Rsp, Reg::Xmm15].map(Loc::Reg);
    let slots = [frame.spills - 8, frame.spills + 4, frame.temps, frame.size, u32::MAX].map(Loc::Stack);
    for home in registers.into_iter().chain(slots).chain([Loc::Imm(far), Loc::Unused]) {
        assert!(sample.check(|_, homes| homes.words[far] = home).is_some(), "{home}");
    }
}

#[test]
fn no_step_can_be_dropped_and_dependent_steps_keep_their_order() {
    let (sample, mut dependent) = (Sample::new(), 0);
    for (list, steps) in schedules(&mut sample.homes().clone()).into_iter().enumerate() {
        for (at, step) in steps.iter().enumerate() {
            assert!(sample.check(|_, homes| _ = schedules(homes)[list].remove(at)).is_some(), "{step:?}");
        }
        for (at, pair) in steps.windows(2).enumerate() {
            let (first, second) = (pair[0].as_move(), pair[1].as_move());
            let ordered = first.src == second.dst || first.dst == second.src;
            dependent += usize::from(ordered);
            assert_eq!(
                sample.check(|_, homes| schedules(homes)[list].swap(at, at + 1)).is_some(),
                ordered,
                "{pair:?}"
            );
        }
    }
    assert!(dependent > 0);
}

#[test]
fn an_edges_moves_cannot_be_dropped_or_moved_into_the_transition() {
    let (sample, mut early) = (Sample::new(), 0);
    for (label, moves) in sample.homes().blocks.iter().filter(|(_, moves)| !moves.edges.is_empty()) {
        assert_eq!(sample.check(|_, homes| homes.blocks[label].edges.clear()), Some("an edge fails to copy"));
        for (arm, edge) in moves.edges.iter().enumerate().filter(|(_, edge)| !edge.early.is_empty()) {
            early += 1;
            for at in 0..edge.early.len() {
                assert!(
                    sample.check(|_, homes| _ = homes.blocks[label].edges[arm].early.remove(at)).is_some()
                );
            }
            let merged = sample.check(|_, homes| {
                let edge = &mut homes.blocks[label].edges[arm];
                edge.steps.insert(0, Step::Move(edge.early.pop().unwrap()));
            });
            assert_eq!(merged, Some("a step names a register that it may not"));
        }
    }
    assert!(early > 0);
}

#[test]
fn no_live_word_can_be_left_out() {
    let sample = Sample::new();
    for (block, live) in sample.logical.routines[main_id()].live_in.iter().enumerate() {
        for at in 0..live.len() {
            assert!(
                sample.check(|state, _| edit(&mut state.live_in, block, |it| _ = it.remove(at))).is_some()
            );
        }
    }
}

#[test]
fn the_kept_registers_are_exactly_those_that_a_call_would_destroy() {
    let sample = Sample::new();
    let (label, moves) = sample.homes().blocks.iter().find(|(_, moves)| !moves.calls.is_empty()).unwrap();
    let kept = moves.calls[0].kept;
    for reg in Reg::ALL.map(|reg| Regs::of(&[reg])) {
        let toggled = kept.or(reg).without(kept.and(reg));
        let verdict = sample.check(|_, homes| homes.blocks[label].calls[0].kept = toggled);
        assert_eq!(verdict, Some("the wrong registers are kept across a call"));
    }
    assert_eq!(sample.check(|_, homes| homes.blocks[label].calls.clear()), Some("a call has no moves"));
}

#[test]
fn a_pinned_word_has_a_slot_to_itself() {
    let sample = Sample::new();
    let far = sample.far();
    let pin = |state: &mut TailState| {
        state.pinned.push(far);
        state.live_in =
            state.live_in.iter().map(|live| live.iter().copied().filter(|&it| it != far)).collect();
    };
    let mut logical = sample.logical.clone();
    pin(&mut logical.routines[main_id()]);
    let allocation =
        x64_alloc::allocate(&sample.plan, &logical.clone().verify(&sample.plan).unwrap()).unwrap();
    let pinned = Sample { plan: sample.plan.clone(), logical, allocation: (*allocation).clone() };
    assert_eq!(pinned.check(|_, _| {}), None);
    for place in pinned.busy_places() {
        let expected = match place {
            Loc::Reg(_) => "a pinned word is in a register",
            _ => "a word has a home that it may not have",
        };
        assert_eq!(pinned.check(|_, homes| homes.words[far] = place), Some(expected));
    }
    assert_eq!(
        pinned.check(|state, _| state.pinned.clear()),
        Some("a word is used that is not said to be live")
    );

    // A cycle that waits in the pinned slot, in place of scratch.
    let slot = pinned.homes().words[far];
    let borrowed = pinned.check(|_, homes| {
        let steps = schedules(homes).into_iter().find(|steps| !steps.is_empty()).unwrap();
        let it = steps[0].as_move();
        steps.splice(
            ..1,
            [x64_alloc::Move { dst: slot, ..it }, x64_alloc::Move { src: slot, ..it }].map(Step::Move),
        );
    });
    assert_eq!(borrowed, Some("a step borrows a pinned slot"));
}

#[test]
fn the_frame_is_checked() {
    let sample = Sample::new();
    let check = |change: fn(&mut Frame)| sample.check(|_, homes| change(&mut homes.frame));
    assert_eq!(check(|it| it.size += 8), Some("the stack is not aligned for a call"));
    assert_eq!(check(|it| it.size = u32::MAX), Some("the stack frame is over the limit of 2 GiB"));
    assert_eq!(check(|it| it.temps = it.size + 8), Some("the frame is out of order"));
    assert_eq!(check(|it| it.spills -= 8), Some("the frame does not suit the calls"));
    assert_eq!(check(|it| it.calls = false), Some("the frame does not suit the calls"));
    assert_eq!(
        check(|it| (it.locals, it.size) = (1 << 30, 1 << 30)),
        Some("the frame has more slots than words")
    );
    assert_eq!(
        check(|it| it.saved = it.saved.or(Regs::of(&[Reg::Rsi, Reg::Rdi]))),
        Some("a register is saved that need not be")
    );
    assert_eq!(
        check(|it| (it.size, it.saved) = (it.size + 8 * it.saved.len(), Regs::default())),
        Some("a word has a home that it may not have")
    );
}

#[test]
fn mutated_data_never_panics_and_is_accepted_only_if_it_is_right() {
    let (sample, mut rng) = (Sample::new(), fastrand::Rng::with_seed(2));
    let bytes = postcard::to_stdvec(&(&sample.logical, &sample.allocation)).unwrap();
    let mut verdicts = [0; 2];
    for _ in 0..6000 {
        let mut wrong = bytes.clone();
        for _ in 0..rng.usize(1..3) {
            wrong[rng.usize(..bytes.len())] = rng.u8(..16) << rng.u8(..4);
        }
        if let Ok((logical, allocation)) = postcard::from_bytes(&wrong) {
            verdicts[usize::from(sample.verify(logical, allocation).is_ok())] += 1;
        }
    }
    assert!(verdicts[0] > 1000 && verdicts[1] > 20, "{verdicts:?}");
}
