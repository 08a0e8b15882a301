//! Construction of pruned SSA form.
//!
//! A *variable* is an ordinary [`Value`] that a function defines any number of times: as the result of
//! instructions, as a parameter of blocks, or as a parameter of the function. Assign it with
//! `variable = copy x`, and read it with `y = copy variable` or as any operand. [`construct`] gives each
//! definition a value of its own and adds block parameters where they meet. So one routine serves a front
//! end's locals, slots promoted to registers, and blocks that were duplicated with their ids unchanged.
//!
//! The work for a variable follows its mentions and the joins near them, never the size of the function.
//!
//! ```
//! use xir_core::{Block, Edge, FuncKind, Function, Op, Scalar, Term, UnOp, ssa};
//!
//! // x = 1; if c { x = 2 }; return x
//! let mut f = Function::new("f", FuncKind::Fn, &[Scalar::Bool.into()], &[Scalar::I32]);
//! let [entry, then, join] = [(); 3].map(|()| f.add_block());
//! let x = f.values.var(Scalar::I32);
//! for (block, number) in [(entry, 1), (then, 2)] {
//!     let a = f.values.literal(number);
//!     f.blocks[block].insts.push(Op::Unary { op: UnOp::Copy, dst: x, a }.into());
//! }
//! f.blocks[entry].term = Term::Br(f.params[0], [then.into(), join.into()]);
//! f.blocks[then].term = Term::Jump(join.into());
//! f.blocks[join].term = Term::Ret([x].into_iter().collect());
//!
//! ssa::construct(&mut f, &[x])?;
//! assert_eq!(f.blocks[join].params.len(), 1);
//! assert!(f.blocks.values().all(|block| block.insts.is_empty()));
//! # Ok::<(), ssa::Error>(())
//! ```

mod frontier;
mod place;
mod rename;
mod tree;

use cranelift_entity::{EntityRef, PrimaryMap, packed_option::PackedOption};

use crate::{Block, Function, Value};

/// Why a function cannot be put into SSA form. It is left as it was.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Two definitions of a `ref` or `buf` meet, and a block cannot take one as a parameter.
    #[error("definitions of {variable} meet at {block}, but it is not a scalar")]
    #[non_exhaustive]
    NotScalar {
        /// The variable.
        variable: Value,
        /// Where they meet.
        block: Block,
    },
    /// A variable is not a variable of the function.
    #[error("{0} is a literal or belongs to another function")]
    NotVariable(Value),
    /// An edge leads to the entry or out of the function.
    #[error("{0} branches to the entry block or to a block that does not exist")]
    BadEdge(Block),
}

/// Rewrites `func` so that each of `variables` is defined once, and removes the copies to and from them.
///
/// A block gains a parameter only where definitions meet and the variable is live. A block that starts with
/// `resume` cannot have one, so a variable that needs one there is kept in a slot instead, as are the variables
/// whose arguments would make the function many times its size. Such slots start the entry block. A scalar that is
/// read before any definition is zero. Control flow may be irreducible, and blocks unreachable.
///
/// # Panics
/// If `func` mentions a value that is none of its [`Function::values`].
pub fn construct(func: &mut Function, variables: &[Value]) -> Result<(), Error> {
    construct_traced(func, variables, |size| place::SHARED_FUEL * size).map(drop)
}

/// As [`construct`], and lists each value and slot that it makes for a variable, with that variable. `budget` gives
/// the joins and arguments that all variables may share, for the number of blocks and mentions.
#[doc(hidden)]
pub fn construct_traced(
    func: &mut Function,
    variables: &[Value],
    budget: fn(usize) -> usize,
) -> Result<Vec<(Value, Value)>, Error> {
    if variables.is_empty() {
        return Ok(Vec::new());
    }
    let variables = Variables::new(func, variables)?;
    if func.blocks.is_empty() {
        return Ok(Vec::new());
    }
    let tree = tree::Tree::new(func)?;
    let plan = place::plan(func, &tree, &variables, budget)?;
    Ok(rename::apply(func, &tree, &variables, &plan))
}

crate::id! {
    /// A variable, numbered densely.
    Var, "var"
}

struct Variables {
    values: PrimaryMap<Var, Value>,
    /// For each value that the function had at the start.
    ids: Vec<PackedOption<Var>>,
}

impl Variables {
    fn new(func: &Function, variables: &[Value]) -> Result<Self, Error> {
        let (values, ids) =
            (PrimaryMap::with_capacity(variables.len()), vec![None.into(); func.values.len()]);
        let mut this = Self { values, ids };
        for &value in variables {
            let id = this.ids.get_mut(value.index()).filter(|_| !func.values.is_literal(value));
            let id = id.ok_or(Error::NotVariable(value))?;
            if id.is_none() {
                *id = this.values.push(value).into();
            }
        }
        Ok(this)
    }

    #[inline]
    fn get(&self, value: Value) -> Option<Var> {
        self.ids.get(value.index())?.expand()
    }
}
