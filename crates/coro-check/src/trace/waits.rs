//! The ends of a step, the host's turn, and the starts of the next.

use coro_abi::Field;
use xir_core::{Block, Lifetime, Suspend, Term, Value};

use super::symbols::Symbol;
use super::{Position, Result, Run, Tracer};
use crate::demands::Event;
use crate::error::Fault;
use crate::solve::Node;

impl Tracer<'_> {
    /// Begins the run from the coro's entry.
    pub(super) fn start(&mut self) -> Result {
        let node = self.new_node(Block::ENTRY);
        self.open(node);
        self.emit(Event::Start);
        self.items.func.params.iter().for_each(|&param| self.lose(self.items.of(param)));
        self.enter(self.items.routine.entry)
    }

    /// Runs an emitted `ret`: the coro returns, or waits.
    pub(super) fn ret(&mut self, values: &[Value]) -> Result {
        let (items, block) = (self.items, self.run.block);
        let (data, point) = (&items.func.blocks[block], self.points[block]);
        let (status, results) = values.split_at(usize::from(self.code().has_status).min(values.len()));
        if self.run.position != Position::Waiting {
            self.leave_out(data.insts.len())?;
        }
        let (waits, status) = (self.run.position == Position::Waiting, status.first().copied());
        match (&data.term, point, status) {
            (_, Some(point), Some(status)) if waits && self.symbol(status) == Symbol::Status => {
                self.wait(point)
            }
            (Term::Suspend(_), Some(point), Some(status))
                if !waits && self.constant(status) == Some(items.routine.points[point].number.into()) =>
            {
                self.wait(point)
            }
            (Term::Ret(own), ..)
                if !waits && status.is_none_or(|status| self.constant(status) == Some(0)) =>
            {
                // The root leaves its results in memory.
                let is_root = self.routine == 0;
                let same = results.len() == own.len()
                    && results.iter().zip(own).all(|(&it, &own)| self.stands_for(it, own));
                if !(is_root || same) {
                    return self.differs("a result");
                }
                own.iter().for_each(|&value| self.use_value(value));
            }
            _ => return self.differs("the end of a step"),
        }
        Ok(())
    }

    fn wait(&mut self, point: usize) {
        let block = self.run.block;
        let index = self.waits[point].unwrap_or_else(|| {
            let nodes = [(); 2].map(|()| self.new_node(block));
            self.trace.waits.push((block, nodes));
            self.trace.waits.len() - 1
        });
        self.waits[point] = Some(index);
        self.link(self.trace.waits[index].1[0]);
    }

    /// Begins the run from the point that ends `block`, with the nodes before and after the host's turn.
    pub(super) fn resume(&mut self, block: Block, [before, after]: [Node; 2]) -> Result {
        let (items, point) = (self.items, self.points[block]);
        self.run = Run { resumed: point, ..Run::new(before, block, Position::Waiting) };
        self.open(before);
        let mut shown = Vec::new();
        if let Some((Term::Suspend(suspend), point)) = point.map(|it| (&items.func.blocks[block].term, it)) {
            shown = self.host_turn(suspend, items.routine.points[point].number)?;
        }
        self.link(after);
        self.open(after);
        shown.into_iter().for_each(|item| self.emit(Event::UseHome(item)));
        self.emit(Event::Resume);
        self.run.position = Position::Resuming;
        items
            .routine
            .resume
            .map_or_else(|| self.differs("the way to continue"), Ok)
            .and_then(|id| self.enter(id))
    }

    /// The host reads the exports, and handlers read and write their bindings. Gives the items of them all, which
    /// must each keep their home throughout.
    fn host_turn(&mut self, suspend: &Suspend, number: u32) -> Result<Vec<u32>> {
        let items = self.items;
        let info = items
            .witness
            .interface
            .token(number)
            .filter(|info| info.name() == items.witness.source.tokens[suspend.token]);
        let Some(info) = info else { return self.differs("the token") };
        let mut fields: Vec<_> =
            suspend.exports.iter().map(|it| (it.value, None, info.export(&it.name))).collect();
        for lifetime in [Lifetime::Queued, Lifetime::Resumed] {
            let mut told = info
                .extensions()
                .iter()
                .filter(|ext| ext.lifetime() == lifetime)
                .flat_map(|ext| ext.bindings());
            let own = suspend
                .extensions
                .iter()
                .filter(|ext| ext.lifetime == lifetime)
                .flat_map(|ext| &ext.bindings);
            fields.extend(
                own.map(|it| (it.value, Some(it.access), told.next().map(|binding| binding.field()))),
            );
        }
        let (mut shown, mut written) = (Vec::new(), Vec::new());
        for (value, access, field) in fields {
            let writes = access.is_some_and(|access| access.writes());
            let Some(item) = self.shown_item(value, writes, field)? else { continue };
            if access.is_none_or(|access| access.reads()) {
                self.emit(Event::UseHome(item));
            }
            written.extend(writes.then_some((item, value)));
            shown.push(item);
        }
        for (item, ptr) in written {
            items.home(item).into_iter().for_each(|home| self.emit(Event::Write(home.clone(), None)));
            self.emit(Event::AssignHome(item));
            items.bound_slice(ptr).into_iter().for_each(|slice| self.emit(Event::Change(slice.zero)));
        }
        Ok(shown)
    }

    /// The item of `value`, or of its pointee if that is `written`, whose home `field` must be. A literal has none.
    fn shown_item(&self, value: Value, written: bool, field: Option<&Field>) -> Result<Option<u32>> {
        let (items, block) = (self.items, self.run.block);
        let wrong = || items.error_in(block, &items.func.show(value).to_string(), Fault::WrongField);
        let field = field.ok_or_else(wrong)?;
        if let Some(literal) = items.func.values.constant(value) {
            return if *field == Field::literal(literal) { Ok(None) } else { Err(wrong()) };
        }
        let item = if written { items.bound_slice(value).ok_or_else(wrong)?.item } else { items.of(value) };
        let is_home = items.home(item).is_some_and(|home| self.columns.bits(field).as_ref() == Some(home));
        if is_home { Ok(Some(item)) } else { Err(wrong()) }
    }
}
