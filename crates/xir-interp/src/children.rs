//! The children of one root instance, and which of them is running.
//!
//! Each child has a stack of its own. Stepping one exchanges that with the instance's current stack.

use std::ops::RangeBounds;

use xir_core::{Func, TrapKind};

use crate::stack::Stack;

/// A place among [`Children`].
pub(crate) type Child = usize;

#[derive(Clone, Debug, Default)]
enum State<'a> {
    #[default]
    Vacant,
    /// Not yet run, or at a `yield`.
    Waiting(Stack<'a>),
    /// Holds the stack of whoever stepped it.
    Running(Stack<'a>),
    Finished,
}

#[derive(Clone, Debug, Default)]
struct Entry<'a> {
    /// How often the place has been given back, so that a stale handle differs from the present one.
    generation: u32,
    boxed: bool,
    state: State<'a>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Children<'a> {
    entries: Vec<Entry<'a>>,
    vacant: Vec<Child>,
    /// Those that are running, each stepped by the one before.
    running: Vec<Child>,
    /// The bytes of all stacks but the current one.
    pub(crate) bytes: usize,
}

impl<'a> Children<'a> {
    /// Adds a child that waits with `stack`. It has a handle if it is `boxed`.
    pub(crate) fn add(&mut self, stack: Stack<'a>, boxed: bool) -> Child {
        let child = self.vacant.pop().unwrap_or_else(|| {
            self.entries.push(Entry::default());
            self.entries.len() - 1
        });
        self.bytes += stack.bytes();
        (self.entries[child].boxed, self.entries[child].state) = (boxed, State::Waiting(stack));
        child
    }

    pub(crate) fn handle(&self, child: Child) -> u64 {
        u64::from(self.entries[child].generation) << 32 | (child as u64 + 1)
    }

    /// The child that `handle` names, unless it is running or has been freed.
    pub(crate) fn find(&self, handle: u64) -> Result<Child, TrapKind> {
        let child = (handle as u32).wrapping_sub(1) as usize;
        let idle = |entry: &Entry| entry.boxed && matches!(entry.state, State::Waiting(_) | State::Finished);
        let found = self.entries.get(child).is_some_and(idle) && self.handle(child) == handle;
        if found { Ok(child) } else { Err(TrapKind::Frame) }
    }

    /// The coro of `child`, if it can be stepped.
    pub(crate) fn coro(&self, child: Child) -> Result<Func, TrapKind> {
        match &self.entries[child].state {
            State::Waiting(stack) => Ok(stack.calls[0].id),
            _ => Err(TrapKind::Frame),
        }
    }

    /// Gives back the places of `children`, and of those in their slots.
    pub(crate) fn remove(&mut self, children: impl IntoIterator<Item = Child>) {
        let mut work: Vec<Child> = children.into_iter().collect();
        while let Some(child) = work.pop() {
            let entry = &mut self.entries[child];
            if let State::Waiting(stack) = std::mem::take(&mut entry.state) {
                self.bytes -= stack.bytes();
                work.extend(stack.nested.into_values());
            }
            entry.generation = entry.generation.wrapping_add(1);
            self.vacant.push(child);
        }
    }

    /// Ends the children in the slots of `stack` at `offsets`.
    #[inline]
    pub(crate) fn end_slots(&mut self, stack: &mut Stack<'_>, offsets: impl RangeBounds<usize>) {
        if !stack.nested.is_empty() {
            self.remove(stack.nested.extract_if(offsets, |_, _| true).map(|(_, child)| child));
        }
    }

    /// Makes the stack of the waiting `child` the `current` one.
    pub(crate) fn enter(&mut self, child: Child, current: &mut Stack<'a>) {
        if let State::Waiting(stack) = std::mem::take(&mut self.entries[child].state) {
            self.entries[child].state = State::Running(self.exchange(current, stack));
            self.running.push(child);
        }
    }

    /// Goes back to the stack of whoever stepped the running child, which is finished if it has no calls left.
    pub(crate) fn leave(&mut self, current: &mut Stack<'a>) {
        let Some(child) = self.running.pop() else { return };
        if let State::Running(parent) = std::mem::take(&mut self.entries[child].state) {
            let stack = self.exchange(current, parent);
            self.entries[child].state = if stack.calls.is_empty() {
                self.bytes -= stack.bytes();
                State::Finished
            } else {
                State::Waiting(stack)
            };
        }
    }

    /// Whether the current stack is a child's.
    pub(crate) fn any_running(&self) -> bool {
        !self.running.is_empty()
    }

    fn exchange(&mut self, current: &mut Stack<'a>, next: Stack<'a>) -> Stack<'a> {
        self.bytes = self.bytes + current.bytes() - next.bytes();
        std::mem::replace(current, next)
    }
}
