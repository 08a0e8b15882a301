//! The instances of one script on one engine, and the verdict on each command.

use std::collections::HashMap;
use std::rc::Rc;

use wasmparser::{Parser, Payload, TypeRef};
use xir_wasm::{Error, Feature, Item, Limits, Options, Supply, trap};
use xirc::xir::{Const, Trap, TrapKind};

use super::engine::{Code, Engine};
use super::instance::{Instance, Links, Stop};
use super::script::{Action, Binary, Command, Name, Outcome, Pattern};
use super::verdict::Verdict;

/// Only its memory can change, and no script looks at what an earlier module left there or in its table.
const SPECTEST: &str = "spectest";

/// An instance, or why there is none.
type Slot = Result<Rc<Instance>, Stop>;

pub(super) struct Store {
    engine: Engine,
    named: HashMap<Name, Slot>,
    registered: HashMap<String, Slot>,
}

impl Store {
    pub(super) fn new(engine: Engine) -> Self {
        Self { engine, named: HashMap::new(), registered: HashMap::new() }
    }

    /// Runs `command`, and judges it unless it claims nothing.
    pub(super) fn run(&mut self, command: &Command) -> Option<Verdict> {
        Some(match command {
            Command::Register(alias, name) => {
                self.registered.insert(alias.clone(), self.named(name));
                return None;
            }
            Command::Module(name, binary) => {
                let slot = self.instantiate(binary);
                self.named.extend([(name.clone(), slot.clone()), (None, slot.clone())]);
                judge(slot.map(|_| Vec::new()), &Outcome::Returns)
            }
            Command::Refused(binary) => judge_refusal(binary),
            Command::Expect(action, expected) => judge(self.act(action), expected),
            Command::Other(feature) => {
                Verdict::Skipped(format!("unsupported WebAssembly feature: {feature}"))
            }
        })
    }

    fn named(&self, name: &Name) -> Slot {
        self.named.get(name).cloned().unwrap_or_else(|| Err(Stop::error("there is no such module")))
    }

    fn registered(&self, name: &str) -> Slot {
        match self.registered.get(name) {
            Some(slot) => slot.clone(),
            None if name == SPECTEST => self.link(include_bytes!("spectest.wat"), &[]),
            None => Err(Stop::Unlinkable(format!("there is no module `{name}`"))),
        }
    }

    fn act(&self, action: &Action) -> Result<Vec<Const>, Stop> {
        match action {
            Action::Instantiate(binary) => self.instantiate(binary).map(|_| Vec::new()),
            Action::Invoke(name, export, args) => self.named(name)?.invoke(export, args),
            Action::Get(name, export) => Ok(vec![self.named(name)?.get(export)?]),
        }
    }

    fn instantiate(&self, binary: &Binary) -> Slot {
        let binary = binary.as_ref().map_err(Stop::error)?;
        let (imports, is_inert) = outline(binary);
        let shares_table =
            imports.iter().any(|it| matches!(it.ty, TypeRef::Table(_)) && it.module != SPECTEST);
        let slot = match self.link(binary, &imports) {
            Ok(_) | Err(Stop::Trap(_)) if shares_table && !is_inert => {
                let feature = Feature::References;
                Err(Stop::Skip(format!(
                    "unsupported WebAssembly feature: {feature} (two instances share a table)"
                )))
            }
            other => other,
        };
        if let (Err(Stop::Skip(why)), false) = (&slot, is_inert) {
            let exporters =
                imports.iter().filter_map(|import| self.registered.get(import.module)?.as_ref().ok());
            exporters.for_each(|exporter| exporter.lose(why));
        }
        slot
    }

    fn link(&self, bytes: &[u8], imports: &[wasmparser::Import<'_>]) -> Slot {
        let (mut options, mut exporters) = (Options::default(), HashMap::new());
        options.omit_references = true;
        for import in imports {
            let exporter = exporters.entry(import.module).or_insert_with(|| self.registered(import.module));
            let key = (import.module.into(), import.name.into());
            let exporter = exporter.clone()?;
            options.supplies.extend(supply(&exporter, import.name)?.map(|supply| (key, supply)));
            let path = format!("{}.{}", import.module, import.name);
            options.suspend_if_imported.extend(exporter.throws().then_some(path));
        }
        let translate = |options: &Options| {
            xir_wasm::translate(bytes, options).map_err(|error| match error {
                Error::Unsupported { .. } => Stop::Skip(error.to_string()),
                Error::Mismatch(_) | Error::UnknownOffset(_) => Stop::Unlinkable(error.to_string()),
                _ => Stop::error(error),
            })
        };
        let (mut module, mut manifest) = translate(&options)?;
        let items =
            manifest.imports().iter().map(|it| &it.item).chain(manifest.exports().iter().map(|it| &it.item));
        // Another instance may grow a memory that is shared.
        if { items }.any(|item| matches!(item, Item::Memory(_))) {
            options.host_grows = true;
            (module, manifest) = translate(&options)?;
        }
        let mut links = Links::default();
        let mut sections = Parser::new(0).parse_all(bytes);
        links.throws = !options.suspend_if_imported.is_empty()
            || sections.any(|it| matches!(it, Ok(Payload::TagSection(_))));
        for import in manifest.imports() {
            links.bind(&import.item, &exporters[&*import.module].clone()?, &import.name)?;
        }
        let code = Code::compile(self.engine, module).map_err(Stop::error)?;
        Instance::new(manifest, code, links).map(Rc::new)
    }
}

/// The imports of a module, and whether it has neither code nor segments that could change what it imports.
fn outline(binary: &[u8]) -> (Vec<wasmparser::Import<'_>>, bool) {
    let (mut imports, mut is_inert) = (Vec::new(), true);
    for payload in Parser::new(0).parse_all(binary).map_while(Result::ok) {
        match payload {
            Payload::ImportSection(section) => imports.extend(section.into_imports().map_while(Result::ok)),
            Payload::CodeSectionEntry(_) | Payload::StartSection { .. } => is_inert = false,
            Payload::ElementSection(_) | Payload::DataSection(_) => is_inert = false,
            _ => {}
        }
    }
    (imports, is_inert)
}

fn supply(exporter: &Instance, name: &str) -> Result<Option<Supply>, Stop> {
    Ok(
        match exporter.manifest.exports().iter().find(|export| export.name == name).map(|export| &export.item)
        {
            Some(Item::Global(_)) => Some(Supply::Global(exporter.get(name)?)),
            Some(Item::Memory(limits)) => Some(Supply::Memory(Limits::new(exporter.pages()?, limits.max))),
            Some(&Item::Table(limits)) => Some(Supply::Table(limits)),
            _ => None,
        },
    )
}

fn judge(outcome: Result<Vec<Const>, Stop>, expected: &Outcome) -> Verdict {
    let passed = match (&outcome, expected) {
        (Err(Stop::Skip(why)), _) => return Verdict::Skipped(why.clone()),
        (Ok(_), Outcome::Returns) | (Err(Stop::Unlinkable(_)), Outcome::Unlinkable) => true,
        (Err(Stop::Thrown(_)), Outcome::Throws) => true,
        (Ok(values), Outcome::Results(patterns)) => {
            values.len() == patterns.len()
                && patterns.iter().zip(values).all(|(it, &value)| it.matches(value))
        }
        (Err(Stop::Trap(trap)), Outcome::Traps(message)) => is_trap(*trap, message),
        _ => false,
    };
    if passed {
        return Verdict::Passed;
    }
    let expected = match expected {
        Outcome::Returns => "no fault".into(),
        Outcome::Results(patterns) => format!("{patterns:?}"),
        Outcome::Traps(message) => format!("the trap `{message}`"),
        Outcome::Throws => "an exception".into(),
        Outcome::Unlinkable => "an unlinkable module".into(),
    };
    let show = |values: Vec<_>| format!("{:?}", values.into_iter().map(Pattern::Exactly).collect::<Vec<_>>());
    Verdict::Failed(format!(
        "expected {expected}, got {}",
        outcome.map_or_else(|stop| stop.to_string(), show)
    ))
}

/// Whether `trap` is the one that the reference interpreter calls `message`.
fn is_trap(Trap { kind, code, .. }: Trap, message: &str) -> bool {
    let starts: &[&str] = match (kind, code) {
        (TrapKind::User, 0) => &["unreachable"],
        (TrapKind::User, trap::NULL_ENTRY) => &["uninitialized"],
        (TrapKind::User, trap::WRONG_TYPE) => &["indirect call"],
        (TrapKind::User, trap::NULL_EXCEPTION) => &["null exception"],
        (TrapKind::Bounds, 0) => &["out of bounds", "undefined"],
        (TrapKind::DivZero, 0) => &["integer divide by zero"],
        (TrapKind::Overflow, 0) => &["integer overflow"],
        (TrapKind::Overflow, trap::NAN_TO_INTEGER) => &["invalid conversion"],
        (TrapKind::Stack, 0) => &["call stack exhausted"],
        _ => &[],
    };
    starts.iter().any(|start| message.starts_with(start))
}

/// What needs a proposal that a suite does not have is invalid there, so that refusal passes too.
fn judge_refusal(binary: &Binary) -> Verdict {
    let Ok(binary) = binary else { return Verdict::Passed };
    match xir_wasm::translate(binary, &Options::default()) {
        Err(error @ Error::Unsupported { feature: Feature::References | Feature::Simd, .. }) => {
            Verdict::Skipped(error.to_string())
        }
        Err(Error::Invalid { .. } | Error::Text { .. } | Error::Unsupported { .. }) => Verdict::Passed,
        Err(error) => Verdict::Failed(format!("expected an invalid module, got: {error}")),
        Ok(_) => Verdict::Failed("expected an invalid module, but it was accepted".into()),
    }
}
