//! Running a program for a bounded number of suspensions.

use xir_core::host::{Buffer, Fault};
use xir_core::{Const, TrapKind};
use xir_gen::{Program, Recorder};
use xir_interp::{Event, Interpreter};
use xirc::runtime::{Engine, Frame, Pool, Session, State};

/// The most steps of one run.
const STEPS: usize = 200;

/// What a step shows the host.
#[derive(Debug, PartialEq)]
enum Seen {
    Suspended(String, Vec<Const>),
    Returned(Vec<Const>),
    /// The engines have stacks of different sizes.
    OutOfStack,
    Fault(String),
}

impl From<Fault> for Seen {
    fn from(fault: Fault) -> Self {
        match fault.trap() {
            Some(trap) if trap.kind == TrapKind::Stack => Self::OutOfStack,
            _ => Self::Fault(fault.to_string()),
        }
    }
}

/// All that a host can see of a run.
#[derive(Debug, PartialEq)]
struct Run {
    steps: Vec<Seen>,
    calls: Vec<(String, Vec<Const>)>,
    buffers: Vec<Vec<u8>>,
}

impl Run {
    /// `None` if it ran out of stack.
    fn new(steps: Vec<Seen>, host: &Recorder, buffers: &[Buffer]) -> Option<Self> {
        let buffers = buffers.iter().map(|buffer| buffer.bytes().to_vec()).collect();
        (steps.last() != Some(&Seen::OutOfStack)).then(|| Self { steps, calls: host.log().to_vec(), buffers })
    }
}

/// Panics unless `split` and `native` do what the source of `program` does when interpreted.
pub fn compare(program: &Program, split: &impl Engine, native: &impl Engine) {
    let Some(want) = source(program) else { return };
    for (engine, got) in
        [("split", stepped(program, split, |_| {})), ("native", stepped(program, native, |_| {}))]
    {
        let Some(got) = got else { continue };
        assert_eq!(got, want, "{engine}, with {:?} for\n{}", program.args, program.module);
    }
}

/// Panics unless both engines do the same once the arena has been overwritten after `intact` steps. Each item of
/// `damage` gives the place of a 32-bit word, and its new content.
pub fn compare_damaged(
    program: &Program,
    split: &impl Engine,
    native: &impl Engine,
    intact: u8,
    damage: &[(u16, u32)],
) {
    let meddler = || {
        let mut steps = 0..;
        move |frame: &mut Frame<'_>| {
            let mut arena = frame.arena_bytes().to_vec();
            if steps.next() == Some(usize::from(intact)) && !arena.is_empty() {
                // The first two words say how much is in use, and a host reads those.
                let words = &mut arena.as_chunks_mut().0[2..];
                damage
                    .iter()
                    .for_each(|&(at, word)| words[usize::from(at) % words.len()] = word.to_le_bytes());
                frame.set_arena_bytes(&arena).unwrap();
            }
        }
    };
    if let (Some(split), Some(native)) =
        (stepped(program, split, meddler()), stepped(program, native, meddler()))
    {
        assert_eq!(native, split, "{}", program.module);
    }
}

/// Resumes whatever `restore` puts into a frame, over small buffers. Any fault is fine.
pub fn continue_briefly(engine: &impl Engine, restore: impl FnOnce(&mut Frame<'_>) -> bool) {
    let interface = engine.interface();
    let elements = interface.params().iter().filter_map(|param| param.ty().element());
    let mut buffers: Vec<_> = elements.map(|element| Buffer::zeroed(element, 16).unwrap()).collect();
    let shared: Vec<_> = buffers.iter_mut().map(Buffer::share).collect();
    let Ok(mut session) = Session::new(engine, &shared, Recorder::default()) else { return };
    let mut pool = Pool::new(interface, interface.lanes()).unwrap();
    let mut frame = pool.frame(interface.lanes() - 1);
    if restore(&mut frame) {
        steps(|| {
            let state = session.resume(&mut frame)?;
            _ = frame.save();
            Ok(seen(state, &frame, session.results()))
        });
    }
}

fn steps(mut step: impl FnMut() -> Result<Seen, Fault>) -> Vec<Seen> {
    let mut steps = Vec::new();
    while steps.len() < STEPS && matches!(steps.last(), None | Some(Seen::Suspended(..))) {
        steps.push(step().unwrap_or_else(Seen::from));
    }
    steps
}

fn seen(state: State, frame: &Frame<'_>, results: &[Const]) -> Seen {
    match (state, frame.token()) {
        (State::Returned, _) => Seen::Returned(results.to_vec()),
        (_, Some(token)) => Seen::Suspended(token.name().into(), frame.exports().map(|it| it.1).collect()),
        (_, None) => Seen::Fault("suspended at no token".into()),
    }
}

fn source(program: &Program) -> Option<Run> {
    let (mut buffers, mut host) = (program.buffers(), Recorder::default());
    let mut interpreter = Interpreter::new(&program.module, &mut host);
    let mut instance = interpreter.start(program.root(), &program.bind(&mut buffers)).ok()?;
    let steps = steps(|| {
        loop {
            match interpreter.step(&mut instance)? {
                Event::Suspended { token, .. } => {
                    // A session has run the `queued` handlers by the time that it returns.
                    interpreter.queue(&mut instance)?;
                    let exports = instance.exports().map(|it| it.1).collect();
                    return Ok(Seen::Suspended(program.module.tokens[token].clone(), exports));
                }
                Event::Returned => return Ok(Seen::Returned(instance.results().to_vec())),
                _ => {}
            }
        }
    });
    Run::new(steps, &host, &buffers)
}

/// `meddle` sees the frame after each step.
fn stepped(program: &Program, engine: &impl Engine, mut meddle: impl FnMut(&mut Frame<'_>)) -> Option<Run> {
    let (mut buffers, mut host) = (program.buffers(), Recorder::default());
    let shared: Vec<_> = buffers.iter_mut().map(Buffer::share).collect();
    let mut scalars = Some(program.scalars());
    let mut session = Session::new(engine, &shared, &mut host).unwrap();
    let mut pool = Pool::new(engine.interface(), 2).unwrap();
    let mut frame = pool.frame(1);
    let steps = steps(|| {
        let state = match scalars.take() {
            Some(scalars) => session.start(&mut frame, &scalars)?,
            None => session.resume(&mut frame)?,
        };
        meddle(&mut frame);
        Ok(seen(state, &frame, session.results()))
    });
    drop(session);
    Run::new(steps, &host, &buffers)
}
